import json
import os
import shutil
import socket
import subprocess
import threading
from pathlib import Path

import av
import numpy as np
import pytest

import hpenv
from hpenv import InputError, load_tracker, ownership
from hpenv.data.frames import VideoFile
from hpenv.experiments.video_files import video_writer
from hpenv.trackers.common.geometry import iou
from tests.footage import follow, moving_patch, scene, write_frames, write_video
from tests.videos import BOX, patch_video, spoil


@pytest.fixture
def truth(tmp_path, monkeypatch):
    """Of v.mp4, in the working folder."""
    monkeypatch.chdir(tmp_path)
    return patch_video(tmp_path / "v.mp4", 12)


def table(text, **options):
    return np.loadtxt(text.splitlines(), delimiter=",", **options)


def test_a_video_gives_boxes_flags_and_a_rendering(hpenv_run, tmp_path):
    frames, truth = moving_patch(12, (1, 0), hidden=[6])
    write_video(tmp_path / "my video.mp4", frames)
    hpenv_run(
        "track",
        tmp_path / "my video.mp4",
        "--box",
        "110,110,40,40",
        "--out",
        tmp_path / "a/b.txt",
        "--render",
        tmp_path / "b.mp4",
    )
    found = np.loadtxt(tmp_path / "a/b.txt", delimiter=",")
    assert found[0].tolist() == [110, 110, 40, 40] and iou(found, truth).min() > 0.7
    assert np.loadtxt(tmp_path / "a/b.confidence.csv", delimiter=",", skiprows=1)[:, 1].nonzero()[0].tolist() == [6]
    rendered = list(VideoFile(tmp_path / "b.mp4").read())
    assert len(rendered) == 12 and np.abs(rendered[0][110, 115:145].astype(int) - frames[0][110, 115:145]).mean() > 30


def test_several_targets_in_a_folder_of_frames(dataset, hpenv_run, tmp_path):
    hpenv_run("track", dataset / "clip0", "--box", "-5,20,30,30", "--box", "100 80 40 30", "--out", tmp_path / "b.txt")
    for number, box in enumerate([(-5, 20, 30, 30), (100, 80, 40, 30)], 1):
        expected = follow(load_tracker("dcf++"), scene(0, 30)[0], box)
        np.testing.assert_allclose(np.loadtxt(tmp_path / f"b.{number}.txt", delimiter=","), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--box", "1,2,3"), "four numbers"),
        (("--box", "900,2,3,4"), "wholly outside"),
        (("--box", "1,2,3,4", "--policy", "nope"), "no policy"),
        (("--box", "1,2,3,4", "--tracker", "nope"), "no tracker"),
        (("--box", "1,2,3,4", "--render", "x.gif"), "--render takes"),
        ((), "no screen"),
        (("--box", "1,2,3,4@x"), "after @"),
        (("--box", "1,2,3,4@30"), "ends before frame 30"),
        (("--box", "1,2,3,4", "--start", "30"), "ends before frame 30"),
        (("--box", "1,2,3,4@2", "--start", "3"), "frame 3 or later"),
        (("--box", "1,2,3,4@9", "--end", "3"), "after the end"),
        (("--box", "1,2,3,4", "--start", "5", "--end", "3"), "start must be"),
    ],
)
def test_bad_input_writes_nothing(dataset, hpenv_run, tmp_path, monkeypatch, words, cause):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setattr("sys.platform", "linux")
    assert cause in hpenv_run("track", dataset / "clip0", "--out", tmp_path / "b.txt", *words, fails=True)
    assert not list(tmp_path.iterdir())


def test_the_input_is_never_overwritten_and_a_cut_off_one_is_not_called_whole(hpenv_run, tmp_path):
    video, words = tmp_path / "v.avi", ("--box", "110,110,40,40", "--out", tmp_path / "b.txt")
    write_video(video, moving_patch(40)[0])
    whole = video.read_bytes()
    assert "the input" in hpenv_run("track", video, *words, "--render", video, fails=True)
    assert video.read_bytes() == whole
    video.write_bytes(whole[: len(whole) // 2])
    assert "cut off" in hpenv_run("track", video, *words, fails=True)
    assert not (tmp_path / "b.txt").exists() and len((tmp_path / "b.unfinished.txt").read_text().split()) > 10


@pytest.mark.parametrize("name", ["b.txt", "b.confidence.csv", "b.unfinished.txt", "seen.mp4"])
def test_only_its_own_files_are_replaced(truth, hpenv_run, name):
    words = "track", "v.mp4", "--box", BOX, "--end", 2, "--out", "b.txt", "--render", "seen.mp4"
    for _ in ("a file of the user's", "ours, which the user has edited"):
        Path(name).write_text("precious")
        assert f"{name}: exists" in hpenv_run(*words, fails=True)
        assert Path(name).read_text() == "precious"
        hpenv_run(*words, "--overwrite")
        hpenv_run(*words)


def test_an_input_frame_is_kept_even_under_overwrite(hpenv_run, tmp_path):
    write_frames(tmp_path, moving_patch(3)[0])
    words = "--box", BOX, "--out", tmp_path / "0002.png", "--overwrite"
    assert "the input" in hpenv_run("track", tmp_path, *words, fails=True)


def test_a_rendering_beside_its_video_does_not_stop_the_next_run(truth, hpenv_run):
    first, second = (hpenv_run("track", ".", "--box", BOX, "--render", "a.mp4") for _ in range(2))
    assert first == second


def test_two_runs_cannot_share_a_file(truth, hpenv_run):
    with ownership.locked(Path("b.txt")):
        assert "another run" in hpenv_run("track", "v.mp4", "--box", BOX, "--out", "b.txt", fails=True)


def test_a_stored_record_still_vouches_for_its_file(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored/2/track", tmp_path, dirs_exist_ok=True)
    ownership.check_replaceable(tmp_path / "boxes.txt")
    (tmp_path / "boxes.txt").write_text("edited")
    with pytest.raises(InputError, match="changed since"):
        ownership.check_replaceable(tmp_path / "boxes.txt")


def test_a_span_of_frames_with_a_target_that_begins_later(truth, hpenv_run):
    words = "track", "v.mp4", "--box", "125,115,40,40@5", "--box", "116,112,40,40", "--start", 2, "--end", 8
    hpenv_run(*words, "--out", "b.txt")
    late, early = (np.loadtxt(f"b.{number}.txt", delimiter=",") for number in (1, 2))
    assert np.isnan(late[:3]).all() and iou(late[3:], truth[5:9]).min() > 0.8 and iou(early, truth[2:9]).min() > 0.8
    assert len(Path("b.1.confidence.csv").read_text().split()) == 8
    printed = table(hpenv_run(*words), skiprows=1)
    assert printed[:, 0].tolist() == [2, 3, 4, 5, 5, 6, 6, 7, 7, 8, 8]
    np.testing.assert_array_equal(printed[printed[:, 1] == 1, 2:6], late[3:])
    hpenv.track("v.mp4", [(5, truth[5]), truth[2]], "b.json", start=2, end=8)
    assert [row["x"] for row in json.loads(Path("b.json").read_text())] == printed[:, 2].tolist()


def test_damage_stops_a_run_unless_it_is_told_to_keep_going(hpenv_run, tmp_path):
    truth = patch_video(tmp_path / "v.mkv")
    spoil(tmp_path / "v.mkv")
    words = "track", tmp_path / "v.mkv", "--box", BOX, "--out", tmp_path / "b.txt"
    assert "damaged after" in hpenv_run(*words, fails=True) and not (tmp_path / "b.txt").exists()
    hpenv_run(*words, "--keep-going")
    found = np.loadtxt(tmp_path / "b.txt", delimiter=",")
    assert len(found) == 40 and np.isnan(found[15]).all() and iou(found[30:], truth[30:]).min() > 0.7


def test_names_that_are_not_utf8(truth, hpenv_run):
    name = os.fsdecode("café: 100%".encode("latin-1"))
    os.rename("v.mp4", f"{name}.mp4")
    hpenv_run("track", f"{name}.mp4", "--box", BOX, "--out", f"{name}/{name}.txt", "--render", f"{name}/{name}.mp4")
    assert len(Path(name, f"{name}.txt").read_text().split()) == len(VideoFile(Path(name, f"{name}.mp4"))) == 12


def test_the_trimmed_clip(shared, hpenv_run):
    assert len(hpenv_run("track", shared / "cases/trimmed-mp4/clip.mp4", "--box", "50,40,24,30").split()) == 60


@pytest.mark.parametrize(
    ("name", "rate"),
    [("a.mp4", 119.88), ("a.mp4", 120.0137), ("a.mp4", 0.2), ("a.mp4", 5000), ("a.avi", 120.0137), ("a.webm", 240)],
)
def test_a_rendering_keeps_its_rate_and_colours(tmp_path, name, rate):
    with video_writer(tmp_path / name, (33, 21), rate) as write:
        for _ in range(6):
            write(np.full((21, 33, 3), (200, 40, 90), np.uint8))
    video = VideoFile(tmp_path / name)
    assert video.rate == pytest.approx(rate, rel=1e-3) and len(frames := list(video.read())) == 6
    assert np.abs(np.array(frames, int) - (200, 40, 90)).max() < 6
    if name == "a.mp4":
        with av.open(str(tmp_path / name)) as container:
            assert (container.streams[0].cctx.name, container.streams[0].cctx.pix_fmt) == ("h264", "yuv420p")


@pytest.mark.parametrize("name", ["v.mp4", "v.ts", "v.avi"])
def test_a_pipe_gives_what_the_file_gives(truth, hpenv_run, name):
    patch_video(Path(name), 12)
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[Path(name).read_bytes()], daemon=True).start()
    assert hpenv_run("track", "pipe", "--box", BOX) == hpenv_run("track", name, "--box", BOX)


def test_rows_come_out_while_standard_input_is_still_open(hpenv_process, tmp_path):
    truth = patch_video(tmp_path / "v.nut", codec="mpeg4")
    with hpenv_process("track", "-", "--box", BOX, stdin=subprocess.PIPE) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        process.stdin.buffer.write((tmp_path / "v.nut").read_bytes())
        process.stdin.flush()
        early = "".join(process.stdout.readline() for _ in range(30))
        process.stdin.close()
        found = table(early + process.stdout.read())
        watchdog.cancel()
    assert process.returncode == 0 and iou(found, truth).min() > 0.7


def test_a_network_stream(truth, hpenv_run, monkeypatch):
    patch_video(Path("v.ts"), 12)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            for reply in (b"200 OK\r\n\r\n" + Path("v.ts").read_bytes(), b"404 Not Found\r\n\r\n"):
                with server.accept()[0] as connection:
                    connection.recv(65536)
                    connection.sendall(b"HTTP/1.0 " + reply)

        threading.Thread(target=serve, daemon=True).start()
        words = "track", f"http://me:secret@127.0.0.1:{server.getsockname()[1]}/live?key=secret", "--box", BOX
        assert hpenv_run(*words) == hpenv_run("track", "v.ts", "--box", BOX)
        message = hpenv_run(*words, fails=True)
        assert "404" in message and "secret" not in message
        monkeypatch.setattr("hpenv.data.streams.TIMEOUT", 0.2)
        assert "sent no video" in hpenv_run(*words, fails=True)


def test_a_camera_runs_until_ctrl_c(tmp_path, monkeypatch):
    class Capture:
        def __init__(self, index):
            self.isOpened, self.get, self.release = lambda: index == 1, lambda _: 0, lambda: None

        def read(self):
            return True, np.zeros((40, 40, 3), np.uint8)

    class Interrupted:
        def init(self, frame, box):
            self.left = 2

        def update(self, frame):
            if not self.left:
                raise KeyboardInterrupt
            self.left -= 1
            return 5, 6, 7, 8

    monkeypatch.setattr("cv2.VideoCapture", Capture)
    hpenv.track("camera:1", (1, 2, 3, 4), tmp_path / "b.txt", tracker=Interrupted, render=tmp_path / "b.mp4")
    assert (tmp_path / "b.txt").read_text() == "1,2,3,4\n5,6,7,8\n5,6,7,8\n"
    assert len(VideoFile(tmp_path / "b.mp4")) == 3
    with pytest.raises(InputError, match="no such camera"):
        hpenv.follow(0, (1, 2, 3, 4))


def test_a_got10k_tracker_and_one_of_opencvs(truth, hpenv_run, hpenv_process):
    assert hpenv_run("track", "v.mp4", "--box", BOX, "--tracker", "got10k.trackers:IdentityTracker") == f"{BOX}\n" * 12
    # MIL draws from a generator that the whole process shares and nothing can seed, so it gets a new process.
    words = ("track", "v.mp4", "--box", BOX, "--tracker", "opencv-mil", "--end", 2, "--out", "mil.txt")
    hpenv_process(*words).communicate()
    assert iou(np.loadtxt("mil.txt", delimiter=","), truth[:3]).min() > 0.5


def test_two_targets_never_share_one_stream_of_bare_rows(dataset, hpenv_run):
    boxes = ("--box", "9,9,30,30", "--box", "50,50,30,30")
    assert "one target" in hpenv_run("track", dataset / "clip0", *boxes, "--format", "rows", fails=True)
