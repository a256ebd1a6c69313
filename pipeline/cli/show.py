import click

command = click.Command("show")
