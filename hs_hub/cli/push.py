"""Publish an ensemble and its members on the Hub."""

from argparse import ArgumentParser, Namespace

from humanize import naturalsize


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER")
    parser.add_argument("repo", metavar="NAMESPACE/NAME")
    parser.add_argument("--public", action="store_true", help="make all of its repositories public (default: private)")
    parser.add_argument("--dry-run", action="store_true", help="list the repositories and their bytes, and stop")
    parser.add_argument("--wait", type=float, default=120, metavar="MINUTES", help="for a busy Hub (default: 120)")
    parser.add_argument(
        "--allow-training-texts", action="store_true", help="publish members from which training texts can be rebuilt"
    )


def run(options: Namespace) -> None:
    from ..ensemble.modeling import Ensemble
    from ..hub.push import plan_push, push_ensemble

    ensemble, allow = Ensemble.from_pretrained(options.folder), options.allow_training_texts
    visibility = "public" if options.public else "private"
    if options.dry_run:
        uploads = plan_push(ensemble, options.repo, allow_training_texts=allow)
        for upload in uploads:
            print(f"{upload.size:>14,} bytes  {upload.repo}")
        total = naturalsize(sum(upload.size for upload in uploads))
        print(f"{len(uploads)} {visibility} repositories, {total}. Nothing was sent.")
        return
    address = push_ensemble(
        ensemble, options.repo, public=options.public, allow_training_texts=allow, wait=60 * options.wait
    )
    print(f"Published, {visibility}: {address}")
