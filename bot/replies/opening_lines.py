"""The opening lines of replies, which people's scripts parse, and how replies name pipelines and commands."""

import re
from dataclasses import dataclass

from bot.replies.markup import code, short
from bot.views import PipelineView

# Branch names that are safe without quoting. Markdown could turn any other into a mention, link or format.
_PLAIN_BRANCH = re.compile(r"(?!.*(?:www\.|gh-\d))[a-z0-9]+(?:[./_-][a-z0-9]+)*", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True, kw_only=True)
class ReplyStyle:
    terminal: bool
    job_name: str = "PR_Github"
    pipeline_name: str = "L0_MergeRequest_PR"

    @property
    def prefix(self) -> str:
        return "stagebot" if self.terminal else "/bot"

    def command(self, words: str) -> str:
        return code(f"{self.prefix} {words}")

    def pipeline(self, number: int | str | None) -> str:
        return f"{self.job_name} #{number}"

    def triggered(self, view: PipelineView) -> str:
        line = (
            f"{self.pipeline(view.number)} [ {view.command} ] triggered by Bot. Commit: {short(view.commit)}"
        )
        return f"{line} [Link to invocation]({view.invocation_url})" if view.invocation_url else line

    def completed(self, view: PipelineView) -> str:
        opening = f"{self.pipeline(view.number)} [ {view.command} ]"
        return f"{opening} completed with state {view.state.upper()}. Commit: {short(view.commit)}"

    def completed_with_status(self, view: PipelineView) -> str:
        """Return the "state" line and the "status" line of a verdict together, so that they always agree."""
        if view.state == "aborted":
            return self.completed(view)
        name = self.pipeline_name.replace("{branch}", view.base_branch.replace("/", "-"))
        if name != self.pipeline_name and not _PLAIN_BRANCH.fullmatch(view.base_branch):
            name = code(name)
        status = f"{name} pipeline #{view.number} completed with status: '{view.state.upper()}'"
        return f"{self.completed(view)}\n{status}"
