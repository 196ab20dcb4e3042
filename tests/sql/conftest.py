from tests.support.sql import db

__all__ = ["db"]
