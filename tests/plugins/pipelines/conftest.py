import pytest


@pytest.fixture
def save(workspace):
    def write(name, text, root=workspace):
        path = root / ".minimal_agent" / "pipelines" / (name if "." in name else f"{name}.yaml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    return write
