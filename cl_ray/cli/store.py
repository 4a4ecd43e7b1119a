"""Looking at a store, and changing what is in service."""

import dataclasses
from typing import Annotated, Any

import typer

import cl_ray
from cl_ray.cli.console import Json, StoreArgument, err, out, print_json, print_table
from cl_ray.cli.detection_notes import detection_counts
from cl_ray.cli.learn import Name, describe_score


def list_(store: StoreArgument, as_json: Json = False) -> None:
    """Show the live and staged domains and classes."""
    listing = cl_ray.describe(store)
    if as_json:
        return print_json(listing)
    task = listing["task"]
    rows = [
        (r["name"], kind, r["status"], r["version"], r["parent"], describe_score(r["metrics"]), _note(r, task))
        for kind, key in (("domain", "domains"), ("class", "classes"))
        for r in listing[key]
    ]
    out.print(f"{listing['store']}: {task}, {listing['router']} router, revision {listing['revision']}")
    print_table(("name", "kind", "status", "version", "started from", "score", "note"), rows)
    for row in listing["classes"]:
        if counts := detection_counts(row["metrics"]):
            out.print(f"{row['name']} ({row['status']}): {counts}.")
    return None


def verify(store: StoreArgument, as_json: Json = False) -> None:
    """Check every file against its checksum. Exits with 1 if something in service is damaged."""
    found = cl_ray.verify(store)
    if as_json:
        print_json({"ok": found.ok, **dataclasses.asdict(found)})
    else:
        for damage in found.damage:
            users = ", ".join(damage.used_by) or "an earlier revision"
            out.print(f"{damage.file} is {damage.fault}. It belongs to {users}. {damage.remedy}")
        collected = f" {found.collected} files of earlier revisions are gone, as after `gc --keep`." * bool(
            found.collected
        )
        out.print(f"{found.checked} files are whole, and {len(found.damage)} damaged.{collected}")
    if not found.ok:
        raise typer.Exit(1)


def history(store: StoreArgument, as_json: Json = False) -> None:
    """Show every revision."""
    revisions = cl_ray.history(store)
    if as_json:
        return print_json(revisions)
    return print_table(("revision", "time", "change"), (revision.values() for revision in revisions))


def promote(store: StoreArgument, name: Name, as_json: Json = False) -> None:
    """Put a staged version into service."""
    _changed(store, name, cl_ray.promote(store, name), as_json)


def rollback(store: StoreArgument, name: Name, as_json: Json = False) -> None:
    """Undo a name's last publication or removal."""
    _changed(store, name, cl_ray.rollback(store, name), as_json)


def remove(store: StoreArgument, name: Name, as_json: Json = False) -> None:
    """Take a domain or class out of service."""
    _changed(store, name, cl_ray.remove(store, name), as_json)


def gc(
    store: StoreArgument,
    keep: Annotated[int | None, typer.Option(min=1, help="Also delete weights that only older revisions use.")] = None,
    min_age: Annotated[
        float, typer.Option(min=0, help="Spare leftovers until the newest is this many seconds old.")
    ] = 3600,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    as_json: Json = False,
) -> None:
    """Delete files that no revision needs."""
    collected = cl_ray.gc(store, keep=keep, min_age=min_age, dry_run=dry_run)
    for name in collected.damaged:
        err.print(f"{name} is damaged, so whatever it might use was kept. See `cl-ray verify`.")
    if as_json:
        return print_json(dataclasses.asdict(collected))
    return out.print(
        f"{'Would delete' if dry_run else 'Deleted'} {len(collected.files)} files, {collected.bytes / 1e6:.1f} MB."
    )


def _note(row: dict[str, Any], task: str) -> str:
    if row["damaged"]:
        return "damaged: see `cl-ray verify`"
    notes = [row["reason"]] if row["reason"] else []
    if others := ", ".join(row.get("on_pinned_base", ())):
        notes.append(f"costs a second pass in {others}" if task == "detection" else f"is not found in {others}")
    if row["pooled"]:
        notes.append(f"learned with {', '.join(row['pooled'])}")
    return "; ".join(notes)


def _changed(store: str, name: str, manifest: Any, as_json: bool) -> None:
    from cl_ray.store import Store

    live = manifest.entries[name].live
    version = Store(store).version(live).id if live else None
    if as_json:
        return print_json({"revision": manifest.revision, "name": name, "version": version})
    return out.print(
        f"Revision {manifest.revision}: {name} is {f'live as {version}' if version else 'out of service'}."
    )
