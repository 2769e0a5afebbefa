"""`hpenv train`"""

from argparse import Namespace

from experiments.commands.options import problem_arguments
from experiments.console import progress_bar
from experiments.training import Recipe, parse_setting, train


def main(arguments: Namespace) -> None:
    settings = dict(map(parse_setting, arguments.set))
    problem = problem_arguments(arguments)
    recipe = Recipe(
        arguments.agent, arguments.steps, arguments.seed, arguments.env, problem, settings, arguments.device
    )
    bar = progress_bar()
    task = bar.add_task(arguments.agent, total=arguments.steps)

    def show(steps: int) -> None:
        bar.start()  # not before, so that a bad option prints its error alone
        bar.update(task, completed=steps)

    try:
        progress = train(recipe, arguments.out, show)
    finally:
        if bar.live.is_started:
            bar.stop()
    print(f"{progress['steps']} steps in {progress['seconds']:.0f} s. Policy: {arguments.out / 'policy.onnx'}")
