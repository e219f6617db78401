from deploy.chart_files import FOLDER, files


def test_the_charts_files_are_current():
    assert {path.name: path.read_text() for path in FOLDER.iterdir()} == files(), "run `make chart`"
