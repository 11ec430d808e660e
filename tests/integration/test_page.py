"""The HTML page, in a real browser."""

import json
import re
import zlib

import pytest
from support import BUILD, COMMAND, needs, profile, run, simulated

HOSTILE = "</td><script>document.title='ran'</script><img src=x>"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    summary = profile(BUILD / "stand_in/subject", "mixed", **simulated()).summary
    (folder / "run.json").write_text(json.dumps(summary).replace("backward", HOSTILE))
    run(COMMAND, "report", folder / "run.json", "--html", folder / "page.html")
    return folder / "page.html"


def browse(page, *options):
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"]
    headless = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={page.parent}"]
    return run(needs("chromium"), *headless, *offline, *options, page.as_uri()).stdout


def test_every_part_is_there_and_names_stay_text(page):
    document = browse(page, "--dump-dom")
    assert document.count("<svg") >= 4
    assert "spin_kernel" in document and "&lt;script&gt;" in document
    assert not re.search(r"<(script|img|link|iframe)|url\(|@import|https?:", document)


@pytest.mark.parametrize("scheme", ["dark", "light"])
def test_it_follows_the_colour_scheme(page, scheme):
    picture = page.with_name(f"{scheme}.png")
    preference = f"--blink-settings=preferredColorScheme={int(scheme == 'light')}"
    browse(page, preference, f"--screenshot={picture}", "--window-size=1100,1500")
    data = picture.read_bytes()
    first_pixel = zlib.decompressobj().decompress(data[data.index(b"IDAT") + 4 :], 4)[1:]
    assert all((channel > 200) if scheme == "light" else (channel < 60) for channel in first_pixel)
    assert len(data) > 30_000  # An empty page is a fraction of this.
