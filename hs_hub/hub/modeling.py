"""The ensemble as the package gives it: one that can also publish itself."""

from typing import Any

from ..ensemble import modeling


class Ensemble(modeling.Ensemble):
    """A bagged ensemble of members, with its vote and calibration. `from_pretrained` loads one."""

    def push_to_hub(  # type: ignore[override]
        self,
        repo_id: str,
        *,
        private: bool | None = None,
        token: str | None = None,
        allow_training_texts: bool = False,
        commit_message: str | None = None,
    ) -> Any:
        """Publish the ensemble and its members, privately unless `private=False`."""
        from .push import push_ensemble  # classifying need not import the cards' libraries

        choices: Any = {"token": token, "allow_training_texts": allow_training_texts, "message": commit_message}
        return push_ensemble(self, repo_id, public=private is False, **choices)
