"""The kernel cache must never hand back the wrong code."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from soilbayes import InputError
from soilbayes.runtime import cache
from soilbayes.runtime.kernels import compile_kernel, compile_with_data

KEY, OTHER = cache.key_of("one"), cache.key_of("other")

needs_owners = pytest.mark.skipif(not hasattr(os, "getuid"), reason="Files show no owner here.")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SOILBAYES_CACHE", str(tmp_path))
    return tmp_path / "kernels"


@pytest.fixture
def compilations(monkeypatch):
    counted, original = [], jax.stages.Lowered.compile
    monkeypatch.setattr(jax.stages.Lowered, "compile", lambda s: counted.append(s) or original(s))
    return counted


def dot_with(record):
    ones = np.ones(len(record))
    return float(compile_kernel(lambda x: {"sum": x @ record}, ones)(ones)["sum"])


def test_a_kernel_is_compiled_again_only_if_anything_in_it_changes(folder, compilations):
    record = np.arange(50_000.0)
    assert dot_with(record) == dot_with(record.copy()) == record.sum()
    assert len(compilations) == 1
    changed = np.where(record == 25_000, 0.0, record)
    assert dot_with(changed) == changed.sum()
    assert len(compilations) == 2


def test_data_of_one_shape_share_a_kernel_and_keep_their_own_values(folder, compilations):
    def total(data, factor):
        return factor * data["x"].sum()

    records = np.arange(4.0), np.ones(4), np.ones(5)
    kernels = [compile_with_data(total, {"x": record}, 1.0) for record in records]
    assert [kernel(2.0) for kernel in kernels] == [12, 8, 10]
    assert len(compilations) == 2


def test_kernels_that_ignore_different_arguments_are_kept_apart(folder):
    first = compile_kernel(lambda a, b: 2 * a, 1.0, 1.0)(3.0, 5.0)
    second = compile_kernel(lambda a, b: 2 * b, 1.0, 1.0)(3.0, 5.0)
    assert (first, second) == (6, 10)


def test_a_kernel_that_calls_python_is_not_kept(folder):
    for factor in (2.0, 3.0):
        kernel = compile_kernel(lambda x, k=factor: jax.pure_callback(lambda y: k * y, x, x), 1.0)
        assert kernel(1.0) == factor
    assert not folder.exists()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: path.write_bytes((path.parent / OTHER).read_bytes()),
        pytest.param(lambda path: path.chmod(0o660), marks=needs_owners),
    ],
    ids=["cut short", "another's code", "others can write it"],
)
def test_an_entry_that_cannot_be_trusted_is_replaced(folder, spoil):
    cache.remember(KEY, b"code")
    cache.remember(OTHER, b"else")
    assert cache.recall(KEY) == b"code"
    spoil(folder / KEY)
    assert cache.recall(KEY) is None
    cache.remember(KEY, b"code")
    assert cache.recall(KEY) == b"code"


@needs_owners
def test_another_user_or_processor_shares_nothing(folder, monkeypatch):
    cache.remember(KEY, b"code")
    monkeypatch.setattr("os.getuid", lambda: (folder / KEY).stat().st_uid + 1)
    assert cache.recall(KEY) is None
    monkeypatch.setattr(cache, "_environment", cache._environment.__wrapped__)
    assert cache.key_of("one") == KEY
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_name", lambda: "older")
    assert cache.key_of("one") != KEY


def test_it_keeps_to_its_size_and_to_its_own_files(folder, monkeypatch):
    monkeypatch.setenv("SOILBAYES_CACHE_MB", "1")
    cache.remember(KEY, bytes(600_000))
    (folder / "mine.txt").write_bytes(bytes(2_000_000))
    cache.remember(OTHER, bytes(600_000))
    assert len(list(folder.iterdir())) == 2
    assert (folder / "mine.txt").exists()
    monkeypatch.setenv("SOILBAYES_CACHE_MB", "1 GB")
    with pytest.raises(InputError, match="whole megabytes"):
        cache.recall(KEY)


def test_a_folder_that_cannot_be_written_costs_only_time(folder):
    folder.write_text("in the way")
    assert dot_with(np.arange(4.0)) == 6


DEFAULT_PROGRAM = """
import hashlib, jax, numpy as np, soilbayes as sb
from soilbayes.bayes.posing import pose
from tests.helpers import stormy_site

site = stormy_site(50)
site = sb.read(site.to_dataframe().assign(efflux=np.linspace(1, 2, 50)))
density = pose(site, sb.model(), "WSEP-EFF")[0].density
gradient = jax.grad(lambda point, density: density(point))
program = jax.jit(gradient).lower(np.zeros(len(density.priors.free)), density).as_text()
print(hashlib.sha256(program.encode()).hexdigest())
"""


def test_the_default_model_is_the_same_program_in_every_process():
    def digest(seed):
        how = {"env": os.environ | {"PYTHONHASHSEED": seed}, "cwd": Path(__file__).parents[2]}
        return subprocess.check_output([sys.executable, "-c", DEFAULT_PROGRAM], **how)

    assert digest("1") == digest("2")
