//! Reads a command line as Sqoop does: options files, Hadoop's generic arguments, and then the tool's flags.

use engine_contract::names;

use crate::command::Command;
use crate::flags::{self, FLAGS, Fate, Flag, TOOLS, Tool};
use crate::hadoop::Settings;
use crate::{Result, usage};

const GENERIC: [&str; 7] = ["D", "fs", "jt", "conf", "libjars", "files", "archives"];

fn options_file(path: &str) -> Result<Vec<String>> {
    let text = std::fs::read_to_string(path).map_err(|error| {
        usage(format!("cannot read the `--options-file` {path}: {error}"), "name a text file in UTF-8")
    })?;
    let (mut arguments, mut joined) = (Vec::new(), String::new());
    for (number, line) in text.trim_start_matches('\u{feff}').lines().map(str::trim).enumerate() {
        let malformed = |problem, fix| usage(format!("`--options-file` {path}, line {}: {problem}", number + 1), fix);
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        if let Some(start) = line.strip_suffix('\\') {
            joined += start;
            continue;
        }
        let whole = std::mem::take(&mut joined) + line;
        let quote = whole.chars().next().filter(|first| "'\"".contains(*first));
        arguments.push(match quote.map(|quote| whole[1..].strip_suffix(quote)) {
            Some(Some(inner)) => inner.into(),
            Some(None) if whole[1..].contains(&whole[..1]) => whole,
            Some(None) => {
                return Err(malformed("a quote is not closed", "close it, or enclose the line in the other quote"));
            }
            None => whole,
        });
    }
    arguments.extend((!joined.is_empty()).then_some(joined));
    Ok(arguments)
}

fn expand(arguments: Vec<String>) -> Result<Vec<String>> {
    let (mut all, mut arguments) = (Vec::new(), arguments.into_iter());
    while let Some(argument) = arguments.next() {
        if let Some(path) = argument.strip_prefix("--options-file=") {
            all.extend(options_file(path)?);
        } else if argument == "--options-file" {
            all.extend(options_file(
                &arguments.next().ok_or_else(|| usage("`--options-file` needs a value", "name the file"))?,
            )?);
        } else {
            all.push(argument);
        }
    }
    Ok(all)
}

pub fn tool(name: &str) -> Result<Tool> {
    TOOLS.iter().find(|(_, own, _)| *own == name).map(|(tool, ..)| *tool).ok_or_else(|| {
        let others = names::suggest(name, TOOLS.iter().map(|(_, name, _)| *name));
        usage(
            format!("there is no Sqoop tool `{}`", name.split('=').next().unwrap_or(name)),
            format!("{others}; see `sqoop help`"),
        )
    })
}

pub fn parse(arguments: Vec<String>) -> Result<Command> {
    let mut arguments = expand(arguments)?;
    let emits = arguments.extract_if(.., |argument| argument == "--emit-manifest").count() > 0;
    let Some((name, rest)) = arguments.split_first() else {
        return Err(usage("no Sqoop tool is named", "see `sqoop help`"));
    };
    let mut command = flags_of(tool(if name == "--help" { "help" } else { name })?, rest)?;
    command.flags.extend(emits.then(|| ("emit-manifest".into(), String::new())));
    Ok(command)
}

/// A flag's name, and the value that is joined to it. Sqoop takes one dash or two before any name.
fn split(argument: &str) -> Option<(&str, Option<&str>)> {
    let bare = argument.strip_prefix("--").or(argument.strip_prefix('-')).filter(|bare| !bare.is_empty())?;
    let (name, value) = bare.split_once('=').map_or((bare, None), |(name, value)| (name, Some(value)));
    let is_count = |rest: &&str| rest.parse::<u32>().is_ok();
    Some(match (bare.strip_prefix('D').filter(|rest| !rest.is_empty()), bare.strip_prefix('m').filter(is_count)) {
        (Some(property), _) => ("D", Some(property)),
        (_, Some(count)) => ("m", Some(count)),
        _ => (name, value),
    })
}

pub fn flags_of(tool: Tool, arguments: &[String]) -> Result<Command> {
    let (mut command, mut arguments) = (Command::new(tool), arguments.iter().enumerate().peekable());
    let see = format!("see `sqoop help {}`", tool.name());
    while let Some((at, argument)) = arguments.next() {
        if argument == "--" && tool == Tool::Job {
            command.rest = arguments.map(|(_, argument)| argument.clone()).collect();
            break;
        }
        let Some((name, joined)) = split(argument).filter(|_| tool != Tool::Help || argument == "--help") else {
            match argument.as_str() {
                "--" => {}
                _ if tool == Tool::Help => command.rest.push(argument.clone()),
                // It may be a part of a password, so only its place is told.
                _ => {
                    let after = command
                        .latest
                        .as_ref()
                        .map(|flag| format!(", after `{}`,", Flag::spelled(flag)))
                        .unwrap_or_default();
                    return Err(usage(
                        format!("argument {}{after} belongs to no flag", at + 1),
                        "put quotes around a value with spaces",
                    ));
                }
            }
            continue;
        };
        let (spelled, flag) = (Flag::spelled(name), flags::find(name));
        let mut value = || {
            let is_flag =
                |next: &str| next.starts_with("--") && split(next).is_some_and(|(name, _)| flags::find(name).is_some());
            let value = joined.or_else(|| arguments.next_if(|(_, next)| !is_flag(next)).map(|(_, next)| next.as_str()));
            value.ok_or_else(|| usage(format!("`{spelled}` needs a value"), see.clone()))
        };
        if GENERIC.contains(&name) {
            command.latest = Some(name.into());
            generic(name, value()?, &mut command)?;
            continue;
        }
        let Some(flag) = flag.filter(|flag| flag.is_of(tool)) else {
            let others = names::suggest(name, FLAGS.iter().filter(|flag| flag.is_of(tool)).map(|flag| flag.names[0]));
            let help = if others.starts_with("did you") && flag.is_none() { format!("{others} {see}") } else { see };
            // What follows may be a password: on the same line of an options file, or as MySQL's client takes it.
            let (shown, help) = match argument.split_once(char::is_whitespace) {
                Some((first, _)) if name.contains(char::is_whitespace) => (
                    format!("{first} …"),
                    "give a flag and its value as two arguments, or on two lines of an options file".into(),
                ),
                _ if flag.is_none() && name.len() > 1 && (argument.starts_with("-p") || argument.starts_with("-P")) => {
                    (format!("{}…", &argument[..2]), help)
                }
                _ => (spelled, help),
            };
            return Err(usage(format!("`sqoop {}` has no flag `{shown}`", tool.name()), help));
        };
        let value = match flag.value {
            _ if flag.fate == Fate::Refused => return Err(usage(format!("`{spelled}` is refused"), flag.text)),
            Some(_) => value()?,
            None if joined.is_some() => return Err(usage(format!("`{spelled}` takes no value"), see)),
            None => "",
        };
        // Sqoop's parser takes away double quotes that the shell has left.
        let inner =
            value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).filter(|inner| !inner.contains('"'));
        command.latest = Some(name.into());
        match command.flags.contains_key(flag.names[0]) {
            true => command.note(format!("`{spelled}` is given twice; as in Sqoop, the first counts")),
            false => drop(command.flags.insert(flag.names[0].into(), inner.unwrap_or(value).into())),
        }
    }
    Ok(command)
}

fn generic(name: &str, value: &str, command: &mut Command) -> Result<()> {
    match name {
        "D" => {
            let (key, value) =
                value.split_once('=').ok_or_else(|| usage("`-D` needs a name and a value", "write `-D name=value`"))?;
            command.properties.insert(key.trim().into(), value.into());
        }
        "fs" => drop(
            command.properties.insert("fs.defaultFS".into(), if value == "local" { "file:///" } else { value }.into()),
        ),
        "conf" => command.configured.extend(Settings::read(value.as_ref(), "-conf")?),
        _ => command.note(format!("`-{name}` has no effect: no Hadoop job is started")),
    }
    Ok(())
}
