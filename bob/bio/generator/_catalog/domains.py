"""A file of one of several databases."""

from typing import Any

from .cells import as_identity

#: The attributes that may hold a file's identity, in the order in which they count.
IDENTITIES = ("subject_id", "client_id", "subject")


class DomainFile:
    """A file of a `CombinedDatabase`. Its `key` and identity start with its `domain`. All else is the file's own."""

    def __init__(self, domain: str, database: Any, file: Any, own_key: str) -> None:
        self._database, self._file = database, file
        self.domain, self.key = domain, f"{domain}/{own_key}"
        for name in IDENTITIES:
            if (identity := getattr(file, name, None)) is not None:
                setattr(self, name, f"{domain}/{as_identity(identity)}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._file, name)

    def __eq__(self, other: object) -> bool:
        if type(other) is not DomainFile or self.key != other.key:
            return False
        return self._file is other._file or self._file == other._file

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return f"<{self._file!r} of {self.domain}>"


def unwrapped(biofile: Any) -> Any:
    """The file as its own database gave it."""
    return biofile._file if type(biofile) is DomainFile else biofile


def database_of(biofile: Any, database: Any) -> Any:
    """The database that `biofile` loads from, where the generator was given `database`."""
    return biofile._database if type(biofile) is DomainFile else database
