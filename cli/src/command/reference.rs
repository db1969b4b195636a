//! Makes `docs/commands.md` from the commands' own help, and checks that it is up to date.

use clap::{Arg, Command};

use super::Arguments;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/commands.md");

fn page() -> String {
    let root = Arguments::definition();
    let row = |command: &Command| {
        let (name, about) = (command.get_name(), command.get_about().unwrap());
        format!("| [`{name}`](#atoll-{name}) | {about} |\n")
    };
    format!(
        "# Commands\n\n`make reference` writes this page from `atoll help`. The exit status is 0 when a command is done, 1 when it \
         has failed or its\nwait has run out, and 2 for wrong usage.\n\n| Command | Does |\n|---|---|\n{}\n## Common flags\n{}{}",
        inner(&root).map(row).collect::<String>(),
        flags(root.get_arguments().filter(|flag| flag.is_global_set())),
        inner(&root).map(|command| section(command, 2)).collect::<String>(),
    )
}

fn inner(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|command| command.get_name() != "help")
}

fn section(command: &Command, level: usize) -> String {
    let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
    let about: Vec<_> = about.split("\n\n").map(|it| format!("{}.", it.trim_end_matches('.'))).collect();
    let help = command.get_after_help().unwrap().to_string();
    let examples: String =
        help.lines().filter_map(|line| Some(format!("{}\n", line.strip_prefix("  ")?))).collect();
    let own = command.get_arguments().filter(|flag| !flag.is_global_set() && flag.get_id() != "help");
    format!(
        "\n{} {}\n\n{}\n\n```sh\n{examples}```\n{}{}",
        "#".repeat(level),
        command.get_bin_name().unwrap(),
        about.join(" "),
        flags(own),
        inner(command).map(|command| section(command, level + 1)).collect::<String>(),
    )
}

fn flags<'a>(flags: impl Iterator<Item = &'a Arg>) -> String {
    let row = |flag: &Arg| {
        let short = flag.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
        let mut help = flag.get_help().unwrap_or_else(|| panic!("{flag} has no help")).to_string();
        if flag.get_action().takes_values() {
            let choices: Vec<_> =
                flag.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
            help.extend((!choices.is_empty()).then(|| format!(" [one of: {}]", choices.join(", "))));
            help.extend(flag.get_default_values().iter().map(|it| format!(" [default: {}]", it.display())));
        }
        help.extend(flag.is_required_set().then_some(" [required]"));
        format!(
            "| `{}` | {} |\n",
            format!("{short}{flag}").replace('|', "\\|"),
            help.replace('|', "\\|").replace('<', "\\<")
        )
    };
    let rows: String = flags.filter(|flag| !flag.is_hide_set()).map(row).collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") }
}

#[test]
fn the_reference_is_up_to_date() {
    if std::env::var_os("ATOLL_WRITE_REFERENCE").is_some() {
        std::fs::write(PAGE, page()).unwrap();
    }
    assert!(
        std::fs::read_to_string(PAGE).unwrap() == page(),
        "docs/commands.md is out of date; run `make reference`"
    );
}
