import click

command = click.Command("merge")
