"""ONNX Runtime's own Java and Node.js packages, and Rust's `ort`, on our libonnxruntime.so.1."""

import shutil
from pathlib import Path

import pytest

from support import languages
from support.build import call
from support.languages import OUR_LIBRARY, SOURCES, environment

OUR_ERROR = "cannot read 'absent.onnx'"
"""Sardonyx's wording, which shows whose library a client ran on."""


@pytest.fixture
def project(tmp_path):
    return languages.write_models(tmp_path)


def test_java(project):
    jar = languages.from_maven(languages.OFFICIAL_JAR, project)
    source = (SOURCES / "java/Tour.java").read_text()
    (project / "Tour.java").write_text(
        source.replace("import ai.sardonyx", "import ai.onnxruntime")
    )
    expected = (SOURCES / "java/tour.txt").read_text()
    ours = f"-Donnxruntime.native.onnxruntime.path={OUR_LIBRARY}"

    def java(*options, status=0):
        command = "java", "-cp", jar, *options, "Tour.java"
        return call(*command, status=status, cwd=project, env=environment())

    assert java() == expected
    assert java(ours) == expected
    (project / "strings.onnx").unlink()
    assert OUR_ERROR.replace("absent", "strings") in java(ours, status=1)


def test_node(project):
    languages.npm_install(project, "onnxruntime-node")
    source = (SOURCES / "node/tour.mjs").read_text()
    (project / "tour.mjs").write_text(source.replace("'sardonyx'", "'onnxruntime-node'"))
    expected = (SOURCES / "node/tour.txt").read_text()
    ours = environment(LD_PRELOAD=OUR_LIBRARY)

    assert call("node", "tour.mjs", cwd=project, env=environment()) == expected
    assert call("node", "tour.mjs", cwd=project, env=ours) == expected
    failing = "require('onnxruntime-node').InferenceSession.create('absent.onnx')"
    assert OUR_ERROR in call("node", "-e", failing, status=1, cwd=project, env=ours)


def test_rust(project):
    shutil.copytree(Path(__file__).with_name("rust"), project, dirs_exist_ok=True)
    ours = environment(ORT_DYLIB_PATH=OUR_LIBRARY)
    printed = call("cargo", "run", "--quiet", "-j2", cwd=project, env=ours)
    assert "Sardonyx" in printed
    assert "x: [2.0, 4.0, 6.0]" in printed
