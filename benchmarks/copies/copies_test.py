"""The races of copies run with right outputs, and the page says what the records hold."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

sys.path.append("benchmarks/copies")
from copies_report import Record, measure, publish, section

PAGE = Path("docs/performance.md")


def record_of(one_thread, two_threads=None):
    return Record("Z80", "a Z80", "no vectors", "none", one_thread, two_threads or {})


def test_a_short_run_joins_the_other_processors_on_the_page(tmp_path):
    races = "/500KiB/|to_fix_point/24MiB|matrix/.*/uint8/float32"
    record = measure(Path("benchmarks/copies/copies"), races, 1)
    page = tmp_path / "page.md"
    page.write_text(PAGE.read_text())
    publish(record_of({}), tmp_path, page)
    publish(record, tmp_path, page)
    assert section(record) in page.read_text()
    assert "### Z80" in page.read_text()
    assert list(record.two_threads) == ["copy/to_fix_point/24MiB"]
    chart = ElementTree.parse(tmp_path / "page.svg").getroot()
    assert any("oneDNN" in text for text in chart.itertext())


def test_the_page_shows_each_record():
    files = list(Path("benchmarks/copies/results").glob("*.json"))
    assert files
    for file in files:
        assert section(Record(**json.loads(file.read_text()))) in PAGE.read_text()


def test_a_miss_is_bold():
    times = {"tensorbuf": 14, "memcpy": 10, "OpenCV": 30, "oneDNN": 15}
    one_thread = {
        "copy/to_affine/500KiB": times,
        "copy/to_affine/24MiB": times,
        "matrix/none/int8/uint8": {"tensorbuf": 21, "memcpy": 10},
        "matrix/none/int8/int8": {"tensorbuf": 11, "memcpy": 10},
    }
    text = section(record_of(one_thread, {"copy/to_affine/24MiB": {"tensorbuf": 8, "memcpy": 10}}))
    assert "| 1.40, 1.07 oneDNN | **1.40**, **1.07** oneDNN | not run | 1.75 |" in text
    assert "| None | 1.60 | 2.10, int8 to uint8 | **1 of 2** |" in text
