"""The terminal-only commands. Those that also work as comments are in `bot.commands.commands_and_flags`."""

# Each command's module in this package, and its line in the help.
COMMANDS = {
    "init": ("init.command", "Write test_lists/ from the repository's tests and this machine's GPUs."),
    "logs": ("logs", "Print the logs of a pipeline's failed jobs, or of one stage."),
    "history": ("history", "List the last runs of a test."),
    "map": ("map", "Show which stages run a test, or which entries a stage runs."),
    "waivers": ("waivers.command", "List, explain, compare, add and remove waivers."),
    "check": ("check", "Lint the stage table, the lists and the waivers."),
    "import": ("import_trtllm", "Write stages.yml from a TensorRT-LLM checkout."),
    "serve": ("serve", "Run the service that answers GitHub's webhooks."),
    "doctor": ("doctor.command", "Check the settings, database, git, GPUs, GitHub and the executor."),
    "admin": ("admin.command", "List the queue, kill or rerun a pipeline, exclude a node, pause a platform."),
    "jenkins": ("jenkins", "Create or update the Jenkins job."),
    "invalidate": ("invalidate", "Void stored results by platform, node or time."),
}
SUMMARIES = {name: summary for name, (_, summary) in COMMANDS.items()}
