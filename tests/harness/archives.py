"""Tar archives, well made and not."""
import io
import tarfile


def member(name, kind=tarfile.REGTYPE, target="", mode=0o644, size=0):
    info = tarfile.TarInfo(name)
    info.type, info.linkname, info.mode, info.size = kind, str(target), mode, size
    return info


def archive(files, *members, format=tarfile.PAX_FORMAT):
    """`files` maps names to text, which is executable if it starts with #!. They follow the members."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=format) as tar:
        for info in members:
            tar.addfile(info)
        for name, text in files.items():
            data = text.encode()
            mode = 0o755 if text.startswith("#!") else 0o644
            tar.addfile(member(name, mode=mode, size=len(data)), io.BytesIO(data))
    return stream.getvalue()
