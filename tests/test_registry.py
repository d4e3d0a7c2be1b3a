import os
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest
from sklearn.base import BaseEstimator

import segestimators
from segestimators import all_estimators, get_estimator, hookimpl
from segestimators.registry import PluginWarning, temporary_plugin


def run(code, path=None):
    environment = os.environ | ({"PYTHONPATH": str(path)} if path else {})
    command = [sys.executable, "-c", textwrap.dedent(code)]
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stderr
    return result


def install(folder, name, source):
    """Lay out a distribution as pip would."""
    (folder / f"{name}.py").write_text(textwrap.dedent(source))
    info = folder / f"{name}-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[segestimators]\nmain = {name}\n")


def offering(**names):
    return SimpleNamespace(segestimators_estimators=hookimpl(lambda: names))


def test_importing_and_listing_load_nothing_heavy():
    code = "import sys, segestimators; list(segestimators.all_estimators()); print(*sys.modules)"
    assert not {"numpy", "sklearn", "numba", "torch", "ants"} & set(run(code).stdout.split())


def test_exported_and_registered_estimators_are_the_same():
    exported = {name: getattr(segestimators, name) for name in segestimators.__all__}
    estimators = {
        name: value
        for name, value in exported.items()
        if isinstance(value, type) and issubclass(value, BaseEstimator)
        if not name.startswith("Base")
    }
    registered = all_estimators()
    built_in = [
        name for name in registered if registered.plugins(name) == ["segestimators:builtin"]
    ]
    assert estimators == {name: registered[name] for name in built_in}


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(ValueError, match="Did you mean 'FeatureExtractor'"):
        get_estimator("FeatureExtracter")


def test_a_clash_names_both_plugins_and_spares_other_names():
    with temporary_plugin(offering(SVC=dict, Other="decimal:Decimal"), "rival"):
        with pytest.raises(ValueError, match="rival and segestimators:builtin"):
            get_estimator("SVC")
        assert get_estimator("Other").__name__ == "Decimal"


def test_faults_in_a_hook_are_reported():
    with temporary_plugin(offering(Ghost="no_such_module:Ghost"), "haunted"):
        assert "Ghost" in all_estimators()
        with pytest.raises(ImportError, match="'haunted' cannot load 'Ghost'"):
            get_estimator("Ghost")
    plugin = SimpleNamespace(segestimators_estimators=hookimpl(lambda: ["a list"]))
    with temporary_plugin(plugin, "listy"), pytest.warns(PluginWarning, match="listy"):
        assert "SVC" in all_estimators()


def test_installed_plugins_load_beside_broken_ones(tmp_path):
    install(tmp_path, "crashes", "raise RuntimeError('no GPU')")
    hook = "from segestimators import hookimpl\n@hookimpl\ndef segestimators_"
    install(tmp_path, "misspelt", hook + "feature(): return {}")
    install(tmp_path, "unmarked", "def segestimators_features(): return {}")
    install(tmp_path, "cubes", hook + "features(): return {'cube': lambda x: x ** 3}")
    code = "from segestimators.registry import catalogue; print(catalogue('features')['cube'](2))"
    result = run(code, tmp_path)
    assert result.stdout.split() == ["8"]
    assert "'crashes:main' is broken" in result.stderr
    assert "'misspelt:main' is broken" in result.stderr
    assert "unmarked has no function that is marked with @hookimpl" in result.stderr


def test_installed_plugins_may_clash_or_look_names_up_as_they_load(tmp_path):
    source = """
        from segestimators import all_estimators, hookimpl
        assert "SVC" in all_estimators()
        @hookimpl
        def segestimators_estimators(): return {"Twin": dict, __name__: dict}
        """
    install(tmp_path, "castor", source)
    install(tmp_path, "pollux", source)
    result = run(
        """
        import castor
        from segestimators import get_estimator

        assert get_estimator("castor") is get_estimator("pollux") is dict
        try:
            get_estimator("Twin")
        except ValueError as error:
            print(error)
        """,
        tmp_path,
    )
    assert "castor:main and pollux:main" in result.stdout
    assert not result.stderr
