import pytest

from napari_ultra import UltraError
from napari_ultra.ultra.labels import Label, in_order_of, read_labels
from napari_ultra.ultra.patches import Patches, find_images


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "labels.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_labels(tmp_path / "labels.csv")

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "file,tc\na.png,0.01\nb.png,0.405\n",
        "\ufeffFile;TC\r\na.png;0,01\r\n;\r\n\r\nb.png;0,405\r\n",
        "Scores, second reading\n\nfile\ttc\tnote\na.png\t1%\nb.png\t40,5 %\tfolded\n",
        'tc (%), file,,\n1, a.png,,\n"40,5", b.png,,\n',
        "sep=;\nfile;tc_pct\na.png;1\nfile;tc_pct\nb.png;40.5",
    ],
)
def test_a_table_reads_alike_however_it_was_saved(read, text):
    labels = read(text)
    assert [label.file for label in labels] == ["a.png", "b.png"]
    assert [label.tc for label in labels] == pytest.approx([0.01, 0.405])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,tc\na,1\nb,40", "line 3.*percentages, name it 'tc_pct'"),
        ("file,tc\na,1\nb,40%", "line 2.*% sign"),
        ("file,tc\na,0,4", "line 2.*decimal commas"),
        ("file,tc,note\na,0,4\nb,0,25,faded", "line 3.*decimal commas"),
        ("file,tc\na,-0.1\nb,140%\nc,nan\nd,", "(?s)line 2.*line 3.*line 4.*line 5"),
        ("file,tc\na.png,0.1\nA.PNG,0.2", "also on line 2"),
        ("file,tc,patient\na,0.1,", "patient is empty"),
        ("file,score\na,0.1", "no column of scores"),
        ("file,tc,TC\na,0.1,0.2", "two columns"),
        ("file,tc\n", "no rows"),
        ("a.png,0.1", "no header row"),
        ("file,tc\né,0.1".encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_an_ambiguous_or_wrong_table_is_refused_by_name(read, text, message):
    with pytest.raises(UltraError, match=message):
        read(text)


def test_raters_and_patients(read):
    first, second = read("file,Patient,Rater 1,Rater 2\na,P1,0.2,0.4\nb,p1,,0.5")
    assert (first.ratings, second.ratings) == ((0.2, 0.4), (0.5,))
    assert (first.tc, second.tc) == pytest.approx((0.3, 0.5))
    assert first.patient == second.patient


def test_other_columns_of_numbers_are_not_taken_for_raters(read):
    (label,) = read("file,tc,Reader A,raters,pathologist_confidence,tc_90_low\na,0.2,0.3,1,0.9,0")
    assert label.ratings == (0.3,)


def test_slide_numbers_written_as_decimals(read):
    assert read("slide,rid,y\n501.0,10.0,0") == read("slide,rid,y\n501,10,0")


def test_the_challenges_own_table(real_data):
    labels = read_labels(real_data / "breastpathq" / "val_labels.csv")
    assert len(labels) == 185
    assert all(label.file.startswith(f"{label.patient}_") for label in labels)


def named(*files):
    return [Label(file, index / 10, ()) for index, file in enumerate(files)]


def test_predictions_are_matched_by_name_not_by_row(tmp_path):
    matched = in_order_of(named("x/a.tif", "x/B"), named("b.TIF", "c.tif", "a.tif"), tmp_path)
    assert [row.tc for row in matched] == [0.2, 0]
    with pytest.raises(UltraError, match="no prediction for x/a"):
        in_order_of(named("x/a.tif", "y/a.tif"), named("a.tif"), tmp_path)


def test_images_are_found_in_any_case_unless_that_is_ambiguous(tmp_path):
    for name in ("x/One.TIF", "x/two.png", "y/two.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = find_images(named("one.tif", "y\\two.png"), tmp_path)
    assert found == [tmp_path / "x/One.TIF", tmp_path / "y/two.png"]
    with pytest.raises(UltraError, match=r"(?s)two.png could be.*three.png: the image is missing"):
        find_images(named("two.png", "three.png"), tmp_path)


@pytest.mark.parametrize(
    "files", [("s1_1.tif", "s1_2.tif", "s2_1.tif"), ("p/a.tif", "p/b.tif", "q/a.tif")]
)
def test_without_a_patient_column_one_slides_patches_stay_together(files):
    first, second, third = Patches(named(*files), None).patients
    assert first == second != third
