import click

export_command = click.Command("export")
import_command = click.Command("import")
