import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpenv import InputError
from hpenv.data.annotations import read_annotation, write_boxes

BOXES = [[10.5, 20, 30, 40], [11, 21, 31, 41]]


def read(folder, text):
    path = folder / "boxes.txt"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_annotation(path).boxes


def test_every_reference_form(shared):
    folder = shared / "annotations"
    clean = np.loadtxt(folder / "clean.txt", delimiter=",")
    absent = np.where(np.arange(5)[:, None] == 2, np.nan, clean)
    special = {"absent-nan": absent, "absent-zeros": absent, "first-box-only": clean[:1]}
    files = [path for path in folder.iterdir() if path.stem not in ("README", "short-row")]
    assert len(files) >= 13
    for path in files:
        np.testing.assert_array_equal(read_annotation(path).boxes, special.get(path.stem, clean), path.name)
    with pytest.raises(InputError, match=r"short-row\.txt: row 3"):
        read_annotation(folder / "short-row.txt")


@pytest.mark.parametrize(
    "text",
    [
        "10,5;20;30;40\r\n11;21;31;41\r\n",
        "10,5\t20\t30\t40\n11\t21\t31\t41",
        '"10,5","20","30","40"\n"11","21","31","41"\n',
        "\ufeff10.5,20,30,40,\n\n11,21,31,41,\n,,,,\n",
        "My boxes,,,\n,,,\nX,Y,Width,Height\n10.5,20,30,40\n11,21,31,41\n",
        "# x y w h\n10.5 20 30 40\n11 21 31 41\n",
        "sep=;\nh;w;y;x\n40;30;20;10.5\n41;31;21;11\n",
        ",x,y,w,h\n0,10.5,20,30,40\n1,11,21,31,41\n",
        "frame,label,left,top,right,bottom\n0,car,10.5,20,40.5,60\n1,car,11,21,42,62\n",
        "cx,cy,w,h\n25.5,40,30,40\n26.5,41.5,31,41\n",
        "10.5,20,30,40\n11,21,42,21,42,62,11,62\n",
    ],
)
def test_forms_that_people_save(tmp_path, text):
    np.testing.assert_array_equal(read(tmp_path, text), BOXES)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no boxes"),
        ("1,2,3,4\n1,2,x,4\n", "row 2: 'x' is not a number"),
        ("1,2,x,4\n1,2,3,4\n", "row 1: 'x' is not a number"),
        ("1,2,3\n1,2,3,4\n", "row 1 has 3 values"),
        ("1,1,2,3,4\n", "row 1 has 5 values"),
        ("#DIV/0!,2,3,4\n1,2,3,4\n", "row 1: '#DIV/0!' is not a number"),
        ("1,2,3,4\n1,,3,4\n", "row 2 has only part of a box"),
        ("a,b,c,d\n1,2,3,4\n", "name the columns"),
        ("frame,x,y,w,h\n1,1,2,3,4\n3,1,2,3,4\n", "row 3 is not frame 2"),
        ("1,2,3,4".encode("utf-16"), "not UTF-8"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"boxes\.txt: .*{cause}"):
        read(tmp_path, text)


def test_empty_cells_keep_their_frame(tmp_path):
    assert np.isnan(read(tmp_path, "x,y,w,h\n,,,\n1,2,3,4\n,,,\n1,2,3,4\n")[:, 0]).tolist() == [
        True,
        False,
        True,
        False,
    ]


@given(st.lists(st.tuples(*[st.floats(-1e4, 1e4)] * 2, *[st.floats(0.01, 1e4)] * 2), min_size=1, max_size=8))
def test_written_boxes_read_back(tmp_path_factory, boxes):
    path = tmp_path_factory.mktemp("boxes") / "boxes.txt"
    write_boxes(path, np.array(boxes))
    np.testing.assert_allclose(read_annotation(path).boxes, boxes, atol=1e-4)


@given(st.text('0123456789,;\t \n.-"xNa#', max_size=60))
def test_any_text_gives_valid_boxes_or_a_clear_error(tmp_path_factory, text):
    try:
        boxes = read(tmp_path_factory.mktemp("boxes"), text)
    except InputError as error:
        assert "boxes.txt" in str(error)
    else:
        assert (np.isnan(boxes).all(1) | (boxes[:, 2:] > 0).all(1)).all()


@given(
    st.lists(st.lists(st.sampled_from(["1", "2.5", "-3", "40", "NaN", "nan"]), min_size=4, max_size=4), min_size=1),
    st.sampled_from([",", "\t", " ", ", ", ",\t", "  "]),
)
def test_a_comment_on_top_changes_nothing(tmp_path_factory, rows, delimiter):
    """With it, a file takes the slow reading."""

    def outcome(text):
        try:
            return str(read(tmp_path_factory.mktemp("boxes"), text).tolist())
        except InputError as error:
            return "part of a box" in str(error)

    text = "".join(delimiter.join(row) + "\n" for row in rows)
    assert outcome(text) == outcome("# boxes\n" + text)
