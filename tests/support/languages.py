"""Building and running clients in C++, Java and JavaScript, outside the checkout."""

import os
import shutil
import zipfile
from pathlib import Path

import onnx

from support import samples
from support.build import BUILD, call

SOURCES = samples.ROOT / "tests" / "bindings"
OUR_LIBRARY = BUILD / "onnxruntime" / "libonnxruntime.so.1"
OFFICIAL_JAR = "onnxruntime:1.29.0"

_MODELS = {
    "arithmetic": samples.ARITHMETIC,
    "scaled": samples.SCALED,
    "counter": samples.COUNTER,
    "classifier": samples.CLASSIFIER,
    "vectorizer": samples.VECTORIZER,
    "strings": samples.identity("string[n]"),
    "scalar": samples.identity("int64"),
    "bools": samples.identity("bool[n]"),
    "halves": samples.identity("float16[n]"),
    "sequence": samples.identity("seq(float[n])"),
}


def write_models(folder: Path) -> Path:
    for name, graph in _MODELS.items():
        model = samples.parse(graph)
        model.model_version = 3
        onnx.helper.set_model_props(model, {"author": "tests"})
        onnx.save(model, folder / f"{name}.onnx")
    return folder


def environment(**variables: object) -> dict[str, str]:
    extra = {name: str(value) for name, value in variables.items()}
    return os.environ | {"ORT_DISABLE_TELEMETRY": "1", "LC_ALL": "C.UTF-8"} | extra


def from_maven(artifact: str, folder: Path) -> Path:
    """Fetches one of ONNX Runtime's own packages, given as NAME:VERSION[:TYPE]."""
    coordinates = f"-Dartifact=com.microsoft.onnxruntime:{artifact}"
    call(
        "mvn", "-B", "-q", "dependency:copy", coordinates, f"-DoutputDirectory={folder}", cwd=folder
    )
    [package] = folder.glob("onnxruntime*.?ar")
    return package


def official_headers(folder: Path) -> Path:
    """The C and C++ headers, which of the official packages only Android's holds."""
    with zipfile.ZipFile(from_maven("onnxruntime-android:1.32.0:aar", folder)) as package:
        package.extractall(
            folder, [name for name in package.namelist() if name.startswith("headers/")]
        )
    return folder / "headers"


def build_jar(folder: Path) -> Path:
    """Builds our jar, and puts it in `folder`."""
    pom = samples.ROOT / "bindings/java/pom.xml"
    call("mvn", "-B", "-q", "package", "-f", pom, f"-Dsardonyx.build={BUILD}")
    [jar] = (BUILD / "java/maven").glob("sardonyx-*.jar")
    return Path(shutil.copy(jar, folder))


def npm_install(folder: Path, *packages: object) -> None:
    (folder / "package.json").write_text("{}")
    call("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", *packages, cwd=folder)


def pack_for_npm(folder: Path) -> Path:
    """Makes our tarball in `folder`."""
    call("npm", "pack", "--pack-destination", folder, cwd=BUILD / "node")
    [tarball] = folder.glob("sardonyx-*.tgz")
    return tarball
