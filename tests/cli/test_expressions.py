import re

import pytest
from sklearn import svm
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline

import segestimators as seg
from segestimators.cli._expressions import parse_mapping, parse_pipeline, parse_value


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        (
            " FeatureExtractor([1, 2.5], position=True)\n | SVC(C=1e1, coef0=-1) | GraphCutRefiner",
            [
                seg.FeatureExtractor([1, 2.5], position=True),
                seg.SVC(C=10.0, coef0=-1),
                seg.GraphCutRefiner(),
            ],
        ),
        (
            "PixelClassifier(RandomForestClassifier(50), class_weight={0: 1, 7: 2.5})",
            [seg.PixelClassifier(RandomForestClassifier(50), class_weight={0: 1, 7: 2.5})],
        ),
        (
            "CrossFitted(FeatureExtractor | SVC, cv=2) | (FeatureExtractor | SVC())",
            [
                seg.CrossFitted(make_pipeline(seg.FeatureExtractor(), seg.SVC()), cv=2),
                seg.FeatureExtractor(),
                seg.SVC(),
            ],
        ),
        (
            "Ensemble([('a|b', AtlasRegistrar | LabelFuser('local')), UNet(max_time=None)])",
            [
                seg.Ensemble(
                    [
                        ("a|b", make_pipeline(seg.AtlasRegistrar(), seg.LabelFuser("local"))),
                        seg.UNet(),
                    ]
                )
            ],
        ),
    ],
)
def test_a_pipeline_equals_its_python(text, steps):
    assert repr(parse_pipeline(text)) == repr(make_pipeline(*steps))


def test_svc_is_scikit_learns_where_a_table_is_classified():
    assert type(parse_pipeline("SVC")[0]) is seg.SVC
    assert type(parse_pipeline("PixelClassifier(SVC)")[0].classifier) is svm.SVC
    assert type(parse_value("CalibratedClassifierCV(sklearn.svm.SVC())").estimator) is svm.SVC


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("FeatureExtracter | SVC", "Did you mean 'FeatureExtractor'?"),
        ("svc", "Did you mean 'SVC'?"),
        ("PixelClassifier(RandomForest())", "Did you mean 'RandomForestClassifier'?"),
        ("SVC(c=1)", "SVC has no parameter 'c'. Did you mean 'C'?"),
        ("LabelFuser(joint)", "as in 'joint'"),
        ("FeatureExtractor(position=true)", "Write True"),
        ("PixelClassifier", "needs a value for 'classifier'"),
        ("LabelFuser('a', method='b')", "twice"),
        ("LabelFuser(1, 2, 3, 4, 5, 6, 7, 8)", "by name"),
        (
            "FeatureExtractor | RandomForestClassifier",
            "Write PixelClassifier(RandomForestClassifier)",
        ),
        ("SVC(C=1", "never closed"),
        ("SVC |", "Cannot read"),
        ("", "Cannot read"),
        ("SVC(C=" + "[" * 40 + "]" * 40 + ")", "nested more than"),
        ("SVC(C=" + "(" * 4000 + ")" * 4000 + ")", "nested"),
        ("SVC(C=" + "-" * 9000 + "1)", "nested"),
        ("SVC|" * 5000 + "SVC", "the limit is"),
    ],
    ids=lambda text: text[:30],
)
def test_mistakes_are_explained(text, message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        parse_pipeline(text)


@pytest.mark.parametrize(
    "code",
    [
        "open('ran', 'w')",
        "__import__('pathlib').Path('ran').touch()",
        "SVC().__class__",
        "(lambda: 1)()",
        "[x for x in (1,)]",
        "f'{1}'",
        "9**9**9",
        "SVC(**{'C': 1})",
        "LabelFuser(*[1])",
        "{**{}}",
        "sklearn.datasets.fetch_openml()",
        "(x := 1)",
    ],
)
def test_nothing_is_evaluated(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for text in (code, f"SVC(C={code})"):
        with pytest.raises(ValueError, match=r"not allowed|No estimator"):
            parse_pipeline(text)
    assert not list(tmp_path.iterdir())


def test_mappings():
    assert parse_mapping("255=1,128=-1") == parse_mapping("{255: 1, 128: -1}") == {255: 1, 128: -1}
    for text in ("255", "a:1", "1:0.5", "[1]:2", "1:SVC"):
        with pytest.raises(ValueError, match="255:1"):
            parse_mapping(text)
