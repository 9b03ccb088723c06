import zipfile

import numpy as np
import openpyxl
import pytest

from napari_ultra import UltraError
from napari_ultra.slides import write_slide
from napari_ultra.ultra.labels import Label, in_order_of, read_labels, read_predictions
from napari_ultra.ultra.patches import find_images, patch_opener, patients_of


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
        "Filename,Cellularity\na.png,0.01\nb.png,0.405",
        "File name,Tumour cellularity [%],Age\na.png,1,61\nb.png,40.5,47",
        "File,export.csv\nImage,,Scores\nImageID,block,% TC\na.png,1,1\nb.png,A2,40.5",
        'file,tc,comment\na.png,0.01,"fold, ink, tear,\nand chatter"\nb.png,0.405,"big" fold',
        "file,x,y,label,tc,predicted_tc\na.png,0,0,benign,0.01,1\nb.png,0,64,tumour,0.405,0",
        "file,label,tc\na.png,0,0.01\nb.png,1,0.405",
        "file,label,rater_1,rater_2\na.png,0,0,0.02\nb.png,1,0.4,0.41",
        "file,label,rater_1\na.png,benign,0.01\nb.png,tumour,0.405",
        "file,x,y,rater_1\na.png,0,0,0.01\nb.png,0,1,0.405",
        "file,label\na.png,0.01\nb.png,0.405",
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
        ("file,tc,patient\na,0.1,", "'patient' is empty"),
        ("file,tc,comment\na,0.2,ok\nb,0,5", "line 3: 0,5 may be one number"),
        ("file,tc_pct,Notes\na,12,5", "line 2: 12,5 may be one number"),
        ("file,tc,block\na,0,5\nb,1", "line 2: 0,5 may be one number"),
        ("file,tc_pct\na,0.3\nb,1", "named as a percentage, and holds nothing above 1"),
        ('file,tc,note\na,0.1,ok\nb,0.2,"fold\nc,0.3,ok', "line 3: a quote is opened"),
        ('file,note,tc\na,"fold,0.1\nb,5",0.2\nc,ok,0.3', "line 2: a quote is opened"),
        ('file;tc;note\na;0,1;"\nb;0,2;"\nc;0,3;ok', "line 2: a quote is opened"),
        ("file,label,tc\na,0.1,0.2", "two columns could be the label: 'label', 'tc'"),
        ("file,tc,patient,PatientID\na,0.1,x,1", "two columns could be the patient"),
        ("file,rater_1,rater_2,rater_gap\na,0.1,0.2,0.1", "'rater_gap' may be a rater's"),
        ("file,tc\na,0.1\nb,0.3\nMean,0.2", "line 4: Mean sums the table up"),
        ("file,score\na,0.1", "no column of scores"),
        ("file,label\na,0\nb,1", "no column of scores"),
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


@pytest.mark.parametrize(
    "title", ["PatientID", "patient_no", "Patient No.", "case_number", "PATIENTID", "Subject #"]
)
def test_the_patient_is_known_by_the_usual_spellings(read, title):
    labels = read(f"file,slide,{title},tc\na,s1,007,0.1\nb,s2,7.0,0.2\nc,s3,8,0.3")
    assert [label.patient for label in labels] == ["7", "7", "8"]


@pytest.mark.parametrize("raters", ["rater_1,rater_2", "Rater Ann,Rater Bo", "tc_rater1,tc_rater2"])
def test_figures_about_the_raters_are_no_raters(read, raters):
    (label,) = read(f"file,{raters},rater_sd,rater_count,rater_1_confidence\na,0.2,0.4,0.1,2,1")
    assert label.ratings == (0.2, 0.4)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ("y,prediction", [0.7, 0.4]),
        ("tc,predicted_tc", [0.7, 0.4]),
        ("y_true,y_pred", [0.7, 0.4]),
        ("label,tc", [0.7, 0.4]),
        ("y,score", [0.7, 0.4]),
        ("y,resnet", "the labels themselves.*'resnet'"),
        ("tc,resnet", "the labels themselves.*'resnet'"),
        ("p,prediction", "two columns could be the prediction"),
    ],
)
def test_labels_beside_predictions_are_never_taken_for_them(read, tmp_path, columns, expected):
    labels, path = read("slide,rid,y\n1,1,0.1\n1,2,0.9"), tmp_path / "p.csv"
    path.write_text(f"slide,rid,{columns}\n1,1,0.1,0.7\n1,2,0.9,0.4")
    if isinstance(expected, str):
        with pytest.raises(UltraError, match=expected):
            read_predictions(path, labels)
    else:
        assert [row.tc for row in read_predictions(path, labels)] == expected


def test_a_workbook_reads_as_its_owner_sees_it(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "Labels.XLSX"
    book.active.append(["How to score"])
    sheet = book.create_sheet("Scores")
    for row in (["Second reading"], [], ["Filename", "Patient No.", "Cellularity (%)"]):
        sheet.append(row)
    sheet.append(["a.png", 501, 0.07, None, "ask Ann"])
    sheet.append(["b.png", "501", 40.5])
    sheet["C4"].number_format, sheet["C5"].number_format = "0%", '0.0"%"'
    book.save(path)
    assert [(label.file, label.patient, label.tc) for label in read_labels(path)] == [
        ("a.png", "501", pytest.approx(0.07)),
        ("b.png", "501", pytest.approx(0.405)),
    ]
    copy = book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(UltraError, match="'Scores' and 'Scores Copy' could both be meant"):
        read_labels(path)
    copy.sheet_state = "hidden"
    book.save(path)
    assert len(read_labels(path)) == 2
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UltraError, match="damaged, or has a password"):
        read_labels(path)


def test_a_workbook_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_ultra.core.tables.MAX_TABLE_MB", 1)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(11 * 2**20))
    with pytest.raises(UltraError, match="over 1 MB"):
        read_labels(tmp_path / "a.xlsx")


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
    first, second, third = patients_of(named(*files))
    assert first == second != third


@pytest.mark.parametrize(
    "files",
    [
        ("a.tif", "b.tif", "c.tif"),
        ("tile_1.tif", "tile_2.tif", "tile_3.tif"),
        ("1_he.tif", "2_he.tif", "3_he.tif"),
        ("a.tif", "a_copy.tif", "b.tif"),
        ("a.tif", "b.tif", "more/c.tif"),
    ],
)
def test_patients_that_cannot_be_told_are_asked_for(files):
    with pytest.raises(UltraError, match=r"column 'patient' .* --each-image-a-patient"):
        patients_of(named(*files))
    assert len(set(patients_of(named(*files), each_image_a_patient=True))) == 3


def test_a_typed_pixel_size_that_replaces_a_stated_one_is_announced(tmp_path, caplog):
    path = write_slide(tmp_path / "a.tif", np.zeros((8, 8, 3), np.uint8), 0.25)
    assert patch_opener(named("a.tif"), 0.5)(path).um_per_px == 0.5
    assert "a.tif states 0.25 µm per pixel, and --um-per-px replaces" in caplog.text
