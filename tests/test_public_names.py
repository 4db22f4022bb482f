"""The package's names, and what its functions say to an object of the wrong kind."""

import inspect
import re
import tomllib
from pathlib import Path

import pytest

import soilbayes as sb
from soilbayes import information, learn, report

TAKING_RESULTS = [
    *(getattr(report, name) for name in report.__all__),
    *(getattr(learn, name) for name in learn.__all__ if name.startswith(("plot_", "write_"))),
    *filter(inspect.isfunction, (getattr(information, name) for name in information.__all__)),
    information.Response,
    sb.compare,
]


@pytest.mark.parametrize("function", TAKING_RESULTS, ids=lambda function: function.__name__)
def test_an_object_of_the_wrong_kind_gets_one_sentence(function):
    parameters = inspect.signature(function).parameters.values()
    required = [sb.model("Q10") for each in parameters if each.default is each.empty]
    with pytest.raises(sb.InputError) as caught:
        function(*required)
    assert "\n" not in str(caught.value)


def test_the_sentence_names_both_kinds_and_the_remedy():
    study = sb.Study((), {}, {})
    with pytest.raises(sb.InputError, match=r"plot_bands needs a Fit, not a Study; .* study\["):
        report.plot_bands(fit=study)
    with pytest.raises(sb.InputError, match="a list of Filters, not a list of Study;"):
        report.plot_filters([study])
    with pytest.raises(sb.InputError, match="cannot take a Study as its folder"):
        report.write_study(study, study)
    with pytest.raises(sb.InputError, match=r"takes matplotlib axes .* not a str"):
        report.plot_response(information.Response([1, 0.5]), "2021")


def test_names_that_are_imported_on_first_use_can_be_found():
    assert {"fit", "report", "datasets", "InputError", "__version__"} <= set(dir(sb))
    assert all(hasattr(sb, name) for name in sb.__all__)
    assert not hasattr(sb, "fits")
    assert not hasattr(sb, "__main__")


def test_the_citation_has_the_packages_version():
    root = Path(__file__).parents[1]
    version = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert re.findall("^version: (.*)", (root / "CITATION.cff").read_text("utf-8"), re.M) == [
        version
    ]
