from .users import public  # noqa: F401
