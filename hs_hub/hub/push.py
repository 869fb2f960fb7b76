"""Publish an ensemble: a repository for each member, then its own, then a collection over them."""

import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError
from huggingface_hub.utils import validate_repo_id

from ..ensemble.files import ensemble_code
from ..ensemble.modeling import Ensemble
from ..errors import HsHubError, InputError
from ..members.ngrams import holds_training_texts
from ..members.remote_code import member_code
from ..members.storage import CONFIG, CORRECTION, MEMBER_FILES, STUDENT, first_line
from .cards import ensemble_card, member_card
from .retry import with_retries

logger = logging.getLogger(__name__)

DEFAULT_WAIT_SECONDS = 2 * 3600
LONGEST_TITLE = 60
COMMIT_MESSAGE = "Publish with hs_hub"


@dataclass(frozen=True)
class Upload:
    """All that goes into one repository. Files are named one by one, so nothing else in a run's folder can leak."""

    repo: str
    files: dict[str, Path | bytes]

    @property
    def size(self) -> int:
        return sum(len(file) if isinstance(file, bytes) else file.stat().st_size for file in self.files.values())


def _member_repos(ensemble: Ensemble, repo: str) -> dict[str, str]:
    return {member.name: f"{repo}-{member.name}" for member in ensemble.members}


def _ensemble_upload(ensemble: Ensemble, repo: str, commits: dict[str, str]) -> Upload:
    repos = _member_repos(ensemble, repo)
    places = {name: {"repo": member_repo, "revision": commits[member_repo]} for name, member_repo in repos.items()}
    written = {CONFIG: ensemble.config.manifest(places), "README.md": ensemble_card(ensemble, repo, repos)}
    return Upload(repo, {**ensemble_code(), **ensemble.weight_files, **written})


def plan_push(ensemble: Ensemble, repo: str, *, allow_training_texts: bool = False) -> list[Upload]:
    """The members' uploads and, last, the ensemble's, with its members' commits still blank."""
    repos = _member_repos(ensemble, repo)
    try:
        if repo.count("/") != 1:
            raise HFValidationError("it needs the form NAMESPACE/NAME")
        for name in (repo, *repos.values()):
            validate_repo_id(name)
    except HFValidationError as error:
        raise InputError(f"{repo} can't name the repositories ({first_line(error)}). Choose another name.") from error
    uploads, code = [], member_code()
    for member in ensemble.members:
        if holds_training_texts(member.settings) and not allow_training_texts:
            raise HsHubError(
                f"Member {member.name} holds words or whole texts from its training data. "
                "If you may share those texts, add --allow-training-texts."
            )
        files: dict[str, Path | bytes] = {name: member.path(name) for name in member.listed}
        files["README.md"] = member_card(ensemble, member, repos[member.name], repo)
        uploads.append(Upload(repos[member.name], files if member.is_ngram else {**files, **code}))
    return [*uploads, _ensemble_upload(ensemble, repo, dict.fromkeys(repos.values(), "0" * 40))]


class _Publisher:
    def __init__(self, public: bool, token: str | None, wait: float, message: str) -> None:
        self.message = message
        self.api = HfApi(token=token)
        self.public = public
        self.retrying = partial(with_retries, wait)

    def _info(self, repo: str) -> Any:
        try:
            return self.api.model_info(repo)
        except RepositoryNotFoundError:
            return None

    def survey(self, repo: str) -> Any:
        """What the Hub has under this name, unless pushing there would do harm."""
        info = self.retrying(f"look up {repo}", partial(self._info, repo))
        if info and not info.private and not self.public:
            raise HsHubError(
                f"{repo} is public, so this private push would be too. Add --public, or choose another name."
            )
        kind = ((info and info.config) or {}).get("model_type")
        if kind and not kind.startswith("haspeede-"):
            raise HsHubError(f"{repo} holds another model ({kind}), which this would replace. Choose another name.")
        return info

    def send(self, upload: Upload, info: Any) -> str:
        """One commit, so the repository is never half written. The client skips what the Hub already has."""
        repo = upload.repo
        if info is None:
            self.retrying(f"create {repo}", partial(self.api.create_repo, repo, private=not self.public, exist_ok=True))
        present = {sibling.rfilename for sibling in (info and info.siblings) or []}
        stale = sorted(present.intersection((*MEMBER_FILES, STUDENT, CORRECTION)) - upload.files.keys())

        def commit() -> str:
            additions = [CommitOperationAdd(name, content) for name, content in upload.files.items()]
            operations = [*additions, *map(CommitOperationDelete, stale)]
            return str(self.api.create_commit(repo, operations, commit_message=self.message).oid)  # type: ignore[arg-type]

        revision = self.retrying(f"write to {repo}", commit)
        if info and info.private and self.public:
            self.retrying(f"make {repo} public", partial(self.api.update_repo_settings, repo, private=False))
        return revision

    def collect(self, repos: list[str]) -> None:
        namespace, _, name = repos[0].partition("/")
        create = partial(
            self.api.create_collection,
            name[:LONGEST_TITLE],
            namespace=namespace,
            private=not self.public,
            exists_ok=True,
        )
        collection = self.retrying(f"create a collection in {namespace}", create)
        listed = {item.item_id for item in collection.items}
        for repo in repos:
            if repo not in listed:
                add = partial(self.api.add_collection_item, collection.slug, repo, "model", exists_ok=True)
                self.retrying(f"add {repo} to the collection", add)
        if self.public and collection.private:
            self.retrying(
                "make the collection public",
                partial(self.api.update_collection_metadata, collection.slug, private=False),
            )


def push_ensemble(
    ensemble: Ensemble,
    repo: str,
    *,
    public: bool = False,
    token: str | None = None,
    allow_training_texts: bool = False,
    wait: float = DEFAULT_WAIT_SECONDS,
    message: str | None = None,
) -> str:
    """Publish `ensemble` as `repo`, and return its address. After an interruption, call it again."""
    *members, _ = plan_push(ensemble, repo, allow_training_texts=allow_training_texts)
    publisher = _Publisher(public, token, wait, message or COMMIT_MESSAGE)
    publisher.retrying("sign in", publisher.api.whoami)
    existing = {name: publisher.survey(name) for name in (repo, *(upload.repo for upload in members))}
    commits = {}
    for number, upload in enumerate(members, start=1):
        commits[upload.repo] = publisher.send(upload, existing[upload.repo])
        logger.info("Member %d of %d: %s", number, len(members), upload.repo)
    publisher.send(_ensemble_upload(ensemble, repo, commits), existing[repo])
    publisher.collect(list(existing))
    return f"{publisher.api.endpoint}/{repo}"
