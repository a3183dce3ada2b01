"""A replica of a release and one of today serve side by side. Start this through upgrade."""

import sys

import reindexer
from deployer import DONE, Confirmation, LegacyConfirmation, ModernConfirmation, OutageError
from process import until

PROJECT = "00000000-0000-4000-8000-000000000001"


def confirm_across(confirmation: Confirmation, other: str) -> None:
    first = confirmation.url
    confirmation.ask()
    confirmation.url = other
    confirmation.confirm()
    confirmation.url = first
    confirmation.resend()
    assert confirmation.outcomes == {DONE} and len(confirmation.deployments) == 1, confirmation.outcomes


def main() -> None:
    version, old, new = sys.argv[1:]
    for first, other in (old, new), (new, old):
        confirm_across(ModernConfirmation(first, PROJECT), other)
        confirm_across(LegacyConfirmation(first, PROJECT), other)
    print("a confirmation begun on either release completes on the other, once")

    theirs, ours = reindexer.start(old, 3, 100), reindexer.start(new, 3, 500)
    if version == "0.1.0":
        try:
            reindexer.request(old, "tasks/get", ours, {"taskId": ours})
            sys.exit("release 0.1.0 read a resumable task, and would fail it between two replicas")
        except OutageError:
            print("it answers for a resumable task as in an outage")
    else:
        until("our task on the release", lambda: reindexer.status(old, ours)["status"] == "completed")
    until("both tasks", lambda: all(reindexer.status(new, it)["status"] == "completed" for it in (theirs, ours)))
    print("its tasks are read by ours")


if __name__ == "__main__":
    main()
