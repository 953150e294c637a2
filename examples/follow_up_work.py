"""Readers want to hear of each new document, and the code that files it should not wait for that.
A handler can make requests like any caller, from a worker process too: it posts the follow-up
work to another queue and returns. A shutdown finishes that work as well.
"""

import hashlib
import logging

import tymeac

SUBSCRIBERS = {"contracts": ["legal", "sales"], "invoices": ["accounts"]}

scheduler = tymeac.Scheduler()
outbox: list[str] = []  # Stands in for a mail server.


@scheduler.queue(isolation="thread")
def announce(topic: str, title: str) -> None:
    for reader in SUBSCRIBERS.get(topic, []):
        outbox.append(f"to {reader}: {title} is new in {topic}")


@scheduler.queue(isolation="process", run_timeout="30s")
def file_document(topic: str, title: str, content: bytes) -> str:
    reference = hashlib.sha256(content).hexdigest()[:8]
    try:
        announce.post(topic, title)
    except tymeac.Error:  # A refusal. The document is filed all the same.
        logging.exception("%s will not be announced", title)
    return reference


if __name__ == "__main__":
    with scheduler:
        for topic, title in [("contracts", "lease.pdf"), ("invoices", "march.pdf")]:
            try:
                print(f"filed {title} as {file_document(topic, title, title.encode())}")
            except tymeac.Error as error:
                print(f"{title} was not filed: {error}")
    print(*outbox, sep="\n")
