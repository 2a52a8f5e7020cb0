"""The jar, used from a folder outside the checkout."""

import pytest

from support import languages, samples
from support.build import call

pytestmark = pytest.mark.xdist_group("java")

SOURCES = languages.SOURCES / "java"


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    project = languages.write_models(tmp_path_factory.mktemp("java"))
    command = ["java", "-ea", "-Xcheck:jni", "-cp", languages.build_jar(project)]
    return lambda *arguments: call(*command, *arguments, cwd=project, env=languages.environment())


def test_a_client_sees_what_it_sees_with_the_official_jar(java):
    assert java(SOURCES / "Tour.java") == (SOURCES / "tour.txt").read_text()


def test_misuse_throws(java):
    assert java(SOURCES / "Misuse.java") == "done\n"


def test_example(java):
    example = samples.ROOT / "examples/java/Classify.java"
    assert java(example, samples.DIGITS / "digits.onnx") == "digit: 7\n"
