"""The installed wheel, with no framework."""

import shutil
import signal
import sys
import textwrap

from support import BUILD, profile, run, simulated


def python(code, **options):
    return profile(sys.executable, "-c", "import idlescope\n" + textwrap.dedent(code), **options)


def test_scopes_of_each_kind_make_a_tree():
    done = python("""
        with idlescope.step(), idlescope.data("load"):
            pass
        with idlescope.rest(name="idle"), idlescope.scope("bad \\udc80 name"):
            pass
    """)
    kinds = {path: region["kind"] for path, region in done.regions.items()}
    assert kinds == {
        "step": "step",
        "step/load": "data",
        "idle": "rest",
        "idle/bad ? name": "region",
    }


def test_decorators_keep_what_they_wrap():
    done = python("""
        import asyncio, concurrent.futures, time

        @idlescope.scope
        def add(a, b=1):
            "Adds."
            time.sleep(0.001)
            return a + b

        @idlescope.data("read")
        def numbers():
            yield (yield 1)

        @idlescope.rest("wait")
        async def wait():
            await asyncio.sleep(0.01)
            return 7

        assert (add(1, b=2), add.__doc__, asyncio.run(wait())) == (3, "Adds.", 7)
        generator = numbers()
        assert (next(generator), generator.send(5), list(generator)) == (1, 5, [])
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            assert sum(pool.map(add, range(40))) == 820
    """)
    assert done.calls == {"add": 41, "read": 3, "wait": 1}
    assert done.regions["wait"]["wall_ns"] >= 10_000_000
    assert not done.summary["lost"]


def test_batches_keeps_its_source_and_ends_its_step_on_a_break():
    done = python("""
        loader = idlescope.batches([1, 2, 3], "train")
        assert len(loader) == 3 and list(loader) == [1, 2, 3]
        for batch in loader:
            break
        with idlescope.scope("after"):
            pass
    """)
    assert done.calls == {"train": 4, "train/data": 4, "data": 1, "after": 1}


def test_misuse_is_a_type_error():
    done = python("""
        idlescope.start()
        for misuse in (lambda: idlescope.scope(3), lambda: idlescope.step("a", "b"),
                       lambda: len(idlescope.batches(iter([])))):
            try:
                misuse()
            except TypeError as error:
                print(error)
    """)
    assert len(done.stdout.splitlines()) == 3


def test_a_snapshot_reads_as_json_and_shows_as_text():
    done = python("""
        with idlescope.scope("<b>"):
            pass
        earlier = idlescope.snapshot()
        with idlescope.scope("later"):
            pass
        assert [r["path"] for r in idlescope.snapshot().since(earlier)["regions"]] == [["later"]]
        assert repr(earlier).startswith("idlescope: ")
        print(earlier._repr_html_())
        idlescope.finish()
    """)
    assert "&lt;b&gt;" in done.stdout and "<b>" not in done.stdout


def test_an_extension_shares_the_profiler():
    done = python(f"""
        import ctypes
        plugin = ctypes.CDLL("{BUILD}/stand_in/libplugin_a.so")
        with idlescope.scope("python"):
            plugin.plugin_work()
    """)
    assert done.calls["python/plugin_work"] == 1


def test_ctrl_c_reports_and_keeps_the_status():
    code = """
        import signal
        with idlescope.step():
            signal.raise_signal(signal.SIGINT)
    """
    done = python(code, status=-signal.SIGINT)
    assert "KeyboardInterrupt" in done.stderr and done.calls == {"step": 1}


def test_workers_stay_silent(tmp_path):
    (tmp_path / "pool.py").write_text(
        textwrap.dedent("""
        import idlescope, multiprocessing

        @idlescope.scope
        def work(number):
            return number

        if __name__ == "__main__":
            work(0)
            for method in ("fork", "spawn", "forkserver"):
                worker = multiprocessing.get_context(method).Process(target=work, args=[1])
                worker.start()
                worker.join()
                assert worker.exitcode == 0
    """)
    )
    assert profile(sys.executable, tmp_path / "pool.py").calls == {"work": 1}


def test_it_takes_cupti_from_the_wheels_before_any_framework_is_imported(tmp_path):
    wheel = tmp_path / "nvidia/cu13/lib"
    wheel.mkdir(parents=True)
    shutil.copy(BUILD / "stand_in/libcupti.so.13", wheel)
    code = """
        idlescope.start()
        print({line.split()[-1] for line in open("/proc/self/maps") if "libcupti" in line})
    """
    done = python(code, PYTHONPATH=f"{BUILD}/site:{tmp_path}", **simulated())
    assert done.stdout.strip() == str({f"{wheel}/libcupti.so.13"})
    assert done.summary["gpu"]["status"] == "measured"


def test_an_unmodified_program_keeps_its_arguments_and_status(tmp_path):
    (tmp_path / "helper.py").write_text("")
    (tmp_path / "train.py").write_text("import helper, sys; print(__name__, sys.argv[1:]); exit(5)")
    done = profile(
        sys.executable, "-m", "idlescope", tmp_path / "train.py", "-m", "--help", status=5
    )
    assert done.stdout == "__main__ ['-m', '--help']\n"
    assert "no such file" in run(sys.executable, "-m", "idlescope", "absent.py", status=2).stderr


def test_the_wheel_is_typed(tmp_path):
    code = "import idlescope\n@idlescope.scope('a')\ndef f(x: int) -> int: return x\n"
    code += "for batch in idlescope.batches(['text']): f(batch)"
    checked = run(sys.executable, "-m", "mypy", "--strict", "-c", code, status=1, cwd=tmp_path)
    assert "Found 1 error" in checked.stdout and 'incompatible type "str"' in checked.stdout
