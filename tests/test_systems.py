"""What differs on Windows and macOS, simulated on any system."""

import errno
import io
import os
import signal
import subprocess
import sys
import threading
from _thread import interrupt_main
from pathlib import Path
from types import SimpleNamespace

import pytest

import soilbayes as sb
from soilbayes import files
from soilbayes.batch import workers
from soilbayes.cli import main
from soilbayes.cli.parser import parser
from soilbayes.report.folders import check_folder, write_outputs
from soilbayes.runtime import cache, threads
from soilbayes.runtime.console import tolerate_narrow_encodings

KEY = "0" * 64
EARLIER = {
    "budget.csv": "year,mean,sd,lower,upper,days,measured,drivers_filled\r\n",
    "predictions.csv": "time,observed,mean,lower,upper,period\r\n",
    "gpp.csv": "time,gpp,gpp_filled\r\n",
}
LATER = {"efflux.csv": "new", "budget.csv": "new", "predictions.csv": "new", "gpp.csv": None}


def held_in(folder):
    return {path.name: path.read_bytes().decode() for path in folder.iterdir()}


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_PAUSES", (0, 0))
    return write_outputs(tmp_path, EARLIER, overwrite=False)


def fail_renaming(monkeypatch, fails, error=PermissionError):
    replace = Path.replace

    def failing(source, destination):
        if fails(source, destination):
            raise error(errno.EACCES, "Access is denied")
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", failing)


@pytest.mark.parametrize("name", EARLIER)
def test_a_file_open_in_excel_is_refused_before_any_work(results, monkeypatch, name):
    fail_renaming(monkeypatch, lambda *paths: results / name in paths)
    for attempt in (check_folder, write_outputs):
        with pytest.raises(sb.InputError, match=f"{name} cannot be replaced.*close it"):
            attempt(results, LATER, overwrite=True)
    assert held_in(results) == EARLIER


@pytest.mark.parametrize("name", EARLIER)
def test_a_file_opened_after_the_check_leaves_the_earlier_result(results, monkeypatch, name):
    fail_renaming(monkeypatch, lambda source, destination: source == results / name != destination)
    with pytest.raises(sb.InputError, match=f"{name} cannot be replaced"):
        write_outputs(results, LATER, overwrite=True)
    assert held_in(results) == EARLIER


@pytest.mark.parametrize("error", [PermissionError, KeyboardInterrupt])
def test_new_files_are_taken_back_if_the_last_does_not_arrive(results, monkeypatch, error):
    fail_renaming(monkeypatch, lambda source, _: source.match(".predictions*.partial"), error)
    with pytest.raises((sb.InputError, KeyboardInterrupt)):
        write_outputs(results, LATER, overwrite=True)
    assert held_in(results) == EARLIER


def test_a_virus_scanner_is_waited_for_and_old_and_new_never_meet(results, monkeypatch):
    moments = []

    def every_other_attempt(*_):
        shown = [text for name, text in held_in(results).items() if not name.startswith(".")]
        moments.append({text == "new" for text in shown})
        return len(moments) % 2

    fail_renaming(monkeypatch, every_other_attempt)
    write_outputs(results, LATER, overwrite=True)
    assert {True, False} not in moments
    assert held_in(results) == {name: text for name, text in LATER.items() if text}


def test_names_that_differ_only_in_case_are_refused(tmp_path):
    with pytest.raises(sb.InputError, match="would be one file"):
        check_folder(tmp_path, ["fits/Q10.nc", "fits/q10.nc"], overwrite=False)


@pytest.mark.parametrize(("name", "remedy"), [("x" * 250, "shorter path"), ("x", "another place")])
def test_a_path_too_long_for_windows_is_named_as_such(monkeypatch, name, remedy):
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    with pytest.raises(sb.InputError, match=remedy), files.writing(Path(name)):
        raise FileNotFoundError(errno.ENOENT, "The system cannot find the path specified")


def test_a_drive_that_is_absent_gets_one_sentence(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "exists", lambda _: False)
    with pytest.raises(sb.InputError, match="cannot be written"):
        files.check_writable(tmp_path / "results")


def test_without_file_owners_the_cache_serves_its_own_user_alone(tmp_path, monkeypatch):
    def log_in(user):
        monkeypatch.setattr("platformdirs.user_data_dir", lambda _: tmp_path / user)

    monkeypatch.delattr(os, "getuid", raising=False)
    monkeypatch.setenv("SOILBAYES_CACHE", str(tmp_path))
    log_in("ana")
    cache.remember(KEY, b"code")
    (tmp_path / "kernels" / KEY).chmod(0o666)
    assert cache.recall(KEY) == b"code"
    log_in("ben")
    assert cache.recall(KEY) is None


def test_ctrl_c_ends_a_wait_that_no_signal_wakes_and_no_further_job_starts():
    stopped = []

    def work(_, stop):
        threading.Timer(0.02, interrupt_main).start()  # As on Windows, this only sets a flag.
        stopped.append(stop.wait(10))

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threads.in_parallel(work, range(3), 1)
    finally:
        signal.signal(signal.SIGINT, before)
    assert stopped == [True]


def test_a_worker_that_dies_before_it_reads_its_task_is_reported(tmp_path, monkeypatch):
    def broken_pipe(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    task = object.__new__(workers.Task)
    task.running, task._variables = tmp_path, {}
    monkeypatch.setattr(workers, "_PROGRAM", "raise SystemExit(7)")
    monkeypatch.setattr(workers.pickle, "dump", broken_pipe)
    assert "died with the status 7" in task()


def test_a_worker_waits_for_its_parent_elsewhere_than_on_the_standard_input():
    code = """
import sys
from soilbayes.runtime.console import take_standard_input
taken = take_standard_input()
print(sys.stdin.buffer.read(), taken.read())
"""
    how = {"input": b"a\r\n\x1ab", "cwd": Path(sb.__file__).parents[1]}
    printed = subprocess.check_output([sys.executable, "-c", code], **how)
    assert printed.strip() == rb"b'' b'a\r\n\x1ab'"


def redirect(monkeypatch, encoding):
    pipe = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe, encoding, write_through=True))
    return pipe


def test_help_goes_into_a_pipe_under_a_windows_code_page(monkeypatch):
    pipe = redirect(monkeypatch, "cp1252")
    with pytest.raises(SystemExit, match="0"):
        main(["design", "--help"])
    assert b"Delta14C" in pipe.getvalue()


@pytest.mark.parametrize(
    ("encoding", "shown"),
    [
        ("utf-8", "Třeboň θ: 2 ± 1 µmol CO₂ s⁻¹ 森"),
        ("cp1252", r"Trebon theta: 2 ± 1 µmol CO2 s-¹ \u68ee"),
        ("ascii", r"Trebon theta: 2 +/- 1 umol CO2 s-1 \u68ee"),
    ],
)
def test_only_what_an_encoding_lacks_is_spelt_out(monkeypatch, encoding, shown):
    pipe = redirect(monkeypatch, encoding)
    tolerate_narrow_encodings()
    print("Třeboň θ: 2 ± 1 µmol CO₂ s⁻¹ 森", end="")
    assert pipe.getvalue().decode(encoding) == shown


def test_patterns_that_the_shell_left_are_expanded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := Path("plot [1]")).mkdir()
    for name in ("b.xlsx", "a.xlsx", "~$a.xlsx", "._a.xlsx", "met1.dat", "met2.dat"):
        (folder / name).touch()
    books, drivers = str(folder / "*.xlsx"), str(folder / "met?.dat")
    given = parser().parse_args(["check", books, "z.csv", "--drivers", drivers, "--drivers", "w"])
    assert given.file == [str(folder / "a.xlsx"), str(folder / "b.xlsx"), "z.csv"]
    assert given.drivers == [str(folder / "met1.dat"), str(folder / "met2.dat"), "w"]
    assert len(parser().parse_args(["tower", drivers, "--out", "o"]).file) == 2


def test_a_pattern_that_matches_nothing_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["check", str(tmp_path / "*.81x")])
    assert "no file matches" in capsys.readouterr().err


def test_drivers_that_the_shell_expanded_get_the_remedy(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["check", "flux.csv", "--drivers", "met1.dat", "met2.dat"])
    assert "met2.dat (repeat --drivers for each file, or quote" in capsys.readouterr().err
