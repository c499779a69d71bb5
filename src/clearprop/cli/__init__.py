"""The `clearprop` command. Each module parses, calls the library, and prints."""


def main() -> None:
    import typer

    from clearprop.cli.demo import demo

    app = typer.Typer(add_completion=False, no_args_is_help=True)
    app.callback()(lambda: None)
    app.command()(demo)
    app()
