"""The examples really train, and print their summaries."""

import re

from support import BUILD, check_quick_start, needs, profile, run


def test_the_quick_start_learns():
    done = check_quick_start(BUILD / "quick_start")
    assert int(re.search(r"(\d+)%", done.stdout)[1]) >= 90


def test_libtorch_workers_are_seen_but_take_no_blame():
    done = profile(needs(BUILD / "libtorch_training"), 2)
    assert done.calls["step"] == done.calls["step/data"] == done.calls["step/backward"] == 256
    assert done.calls["decode"] == 2 * 8192
    assert done.summary["host"]["loaders"] >= 1  # Their scopes tell them from OpenMP's threads.
    assert done.summary["data_wait_ns"] <= done.summary["wall_ns"]
    first, last = map(float, re.findall(r"loss (\S+)", done.stdout))
    assert last < first


def test_a_cuda_example_without_a_device_fails_as_it_would_alone():
    done = profile(needs(BUILD / "bottlenecks"), "healthy", status=1, CUDA_VISIBLE_DEVICES="")
    assert "CUDA failed" in done.stderr
    assert done.summary["verdict"]["cause"] == "no_gpu"
    assert "usage" in run(BUILD / "cuda_training", status=2).stderr
