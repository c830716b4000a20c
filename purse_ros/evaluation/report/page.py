"""Putting the report together."""

from pathlib import Path

from purse_ros.evaluation.report.advice import advise
from purse_ros.evaluation.report.charts import object_charts
from purse_ros.evaluation.report.examples import illustrate
from purse_ros.evaluation.report.summary import Summary, percent
from purse_ros.evaluation.report.verdicts import grasp_answer, grasping, reliance, reliance_answer, weakest
from purse_ros.evaluation.results import Results
from purse_ros.evaluation.table import figure_rows
from purse_ros.support.pages import write_page
from purse_ros.support.progress import progress


def write_report(path: Path, results: Results) -> None:
    models = [model for model in results.bundle.objects if model.name in results.tallies]
    summaries = [Summary(results, model) for model in progress(models, "examples", "object")]
    examples = [each for summary in summaries for kind in summary.examples for each in kind]
    objects = [
        {
            "summary": summary,
            "reliance": reliance(summary),
            "grasping": grasping(summary),
            "charts": object_charts(results, summary.name) if summary.tally.scored else None,
        }
        for summary in progress(summaries, "charts", "object")
    ]
    write_page(
        path,
        Path(__file__).with_name("report.html"),
        results=results,
        percent=percent,
        answers={"reliance": reliance_answer(summaries), "grasping": grasp_answer(summaries)},
        weakest=weakest(summaries),
        advice=advise(results, summaries),
        objects=objects,
        pictures=illustrate(results.runs, examples),
        table=figure_rows(results.figures),
    )
