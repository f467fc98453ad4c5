from tests.cli.conftest import stand_in

__all__ = ["stand_in"]
