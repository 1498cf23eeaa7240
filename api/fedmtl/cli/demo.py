"""`fedmtl demo`"""

from argparse import Namespace

from fedmtl.demo.run import run_demo


def run(arguments: Namespace) -> None:
    comparison = run_demo(arguments.out, arguments.method or "fusion")
    print(comparison.text())
    print(f"\nThe study's report: {arguments.out / 'study/results/report.html'}")
    print(f"Each site's model and report: {arguments.out / 'sites'}")
