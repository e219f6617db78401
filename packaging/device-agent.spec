# PyInstaller's recipe for `make binary`. It defines SPECPATH, Analysis, PYZ and EXE.
from pathlib import Path

root = Path(SPECPATH).parent
files = [path.relative_to(root) for path in sorted((root / "agent").rglob("*")) if path.is_file()]
files = [path for path in files if "__pycache__" not in path.parts and path.name != "__main__.py"]
# The agent loads parts of itself on demand, so every module is named rather than left to be found.
modules = [".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in files if path.suffix == ".py"]

found = Analysis(
    [str(root / "packaging/binary.py")],
    pathex=[str(root)],
    hiddenimports=[*modules, "pynvml"],
    datas=[(str(root / path), str(path.parent)) for path in files if path.suffix != ".py"],
    excludes=[
        # Optional imports of dependencies, which the build tools' environment happens to satisfy.
        *["grpc", "google", "setuptools", "pkg_resources", "jinja2", "tkinter", "readline"],
        # It would bring the builder's libstdc++ and libgcc_s, and so need the builder's glibc. Python stands in for it.
        "frozenlist._frozenlist",
    ],
)
EXE(PYZ(found.pure), found.scripts, found.binaries, found.datas, name="device-agent", strip=True, upx=False)
