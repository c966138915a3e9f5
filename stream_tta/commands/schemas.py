import json
from pathlib import Path

from stream_tta.files import staged_folder
from stream_tta.settings import Settings
from stream_tta.transport.schemas import all_schemas


class SchemasSettings(Settings):
    out: Path = Path("schemas")
    """The folder to write them to."""


def main(settings: SchemasSettings) -> None:
    schemas = all_schemas()
    with staged_folder(settings.out.expanduser()) as scratch:
        for kind, schema in schemas.items():
            text = json.dumps(schema, indent=2) + "\n"
            (scratch / f"{kind}.schema.json").write_text(text, encoding="utf-8")
    print(f"Wrote {len(schemas)} schemas to {settings.out}.")
