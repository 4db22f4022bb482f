"""A report's images are the same whichever process makes them."""

import os

import matplotlib
import pytest

from soilbayes.drawing import embedded, hidden_figure
from soilbayes.report import painter
from soilbayes.report.painter import Painter


def figure(slope):
    made = hidden_figure((2, 1))
    made.subplots().plot([0, slope])
    return made


def process_id(_):
    return os.getpid()


def test_a_second_process_makes_the_same_image():
    with Painter(cores=2) as drawing:
        image, maker = drawing.embed(figure(1)), drawing.submit(process_id, None)
        drawing._orders[-1].attempt.result()  # Or this process would take the work back.
    assert maker.result() != os.getpid()
    assert image.result() == embedded(figure(1))


def test_no_image_is_lost_if_the_second_process_dies(monkeypatch):
    monkeypatch.setattr(painter, "_PROGRAM", "raise SystemExit(1)")
    with Painter(cores=2) as drawing:
        images = [drawing.embed(figure(slope)) for slope in (1, 2)]
        drawing._orders[-1].attempt.result()
    assert [image.result() for image in images] == [embedded(figure(slope)) for slope in (1, 2)]


@pytest.mark.parametrize(("cores", "style"), [(1, {}), (2, {"font.family": "serif"})])
def test_one_core_or_a_users_style_keeps_the_work_here(cores, style):
    with matplotlib.rc_context(style), Painter(cores) as drawing:
        assert drawing.submit(process_id, None).done()
