//! What to type next, after a refusal by the parser of flags or by the library.

use std::ffi::OsString;
use std::path::Path;

use clap::Command;
use clap::error::{ContextKind, ContextValue, ErrorKind as Usage};
use tn_formats::FileKind;

use crate::misplaced;

/// A memory limit below this many bytes was surely meant to have a unit.
const LEAST_LIKELY_LIMIT: u64 = 1024;

/// The tip for each argument that may be missing, by the start of its name in the parser's message.
const MISSING: [(&str, &str); 8] = [
    (
        "<OPERANDS>",
        "name npy files or an npz file after the network, or add --random to time it on random operands",
    ),
    (
        "<BITS",
        "give a 0, 1 or * for each qubit, as in `tn amplitude circuit.qasm 0110`, and before any --values",
    ),
    (
        "<PAULIS>",
        "give an I, X, Y or Z for each qubit, as in `tn expect circuit.qasm ZZII`, or --observable FILE",
    ),
    ("<QUBITS>", "name the qubits by number, as in `tn marginal circuit.qasm 0 3`, and before any --values"),
    ("--shots", "say how many, as in --shots 1000; --samples counts the trials of the search for a plan"),
    (
        "--plan ",
        "slices are numbered by a plan: save one with --save-plan plan.json --plan-only, then add --plan plan.json",
    ),
    ("--mps ", "add the largest extent of a bond, as in --mps 64"),
    (
        "--map",
        "add --map for the most probable values of these variables, or use --query for their distributions",
    ),
];

/// Gives the parser's error a tip of tn's own, if there is one for it.
pub(crate) fn add_tip(mut error: clap::Error, program: &Command, words: &[OsString]) -> clap::Error {
    let command = words.get(1).and_then(|name| program.find_subcommand(name));
    let named = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let argument = named(ContextKind::InvalidArg);
    let tip = match (error.kind(), command) {
        (Usage::InvalidSubcommand, _) => FileKind::of(named(ContextKind::InvalidSubcommand))
            .map(|kind| misplaced::use_of(kind, &named(ContextKind::InvalidSubcommand))),
        (Usage::MissingRequiredArgument, _) => {
            MISSING.iter().find(|(name, _)| argument.starts_with(name)).map(|&(_, tip)| tip.to_owned())
        }
        (Usage::ArgumentConflict, _) => conflict(&[argument, named(ContextKind::PriorArg)].join(" ")),
        (Usage::UnknownArgument, Some(command)) => unknown(&argument, command, program),
        _ => None,
    };
    if let Some(tip) = tip {
        error.remove(ContextKind::SuggestedArg);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

/// The tip for two `flags` that do not go together.
fn conflict(flags: &str) -> Option<String> {
    let tips = [
        ("--plan <", "a saved plan needs no search: drop --plan to search again, or drop the other flag"),
        (
            "--plan-only",
            "--plan-only runs nothing: drop it, or drop the other flag; --save-plan saves the plan",
        ),
        ("--shapes", "operand files have their own shapes: drop --shapes"),
        ("--gradient", "a matrix product state has no gradient: drop --mps for an exact one"),
    ];
    let tip = tips.into_iter().find(|(flag, _)| flags.contains(flag)).map(|(_, tip)| tip);
    Some(tip.unwrap_or("run the command once with each of them").into())
}

/// The tip for a word that `command` has no place for. A misspelt flag keeps the parser's own.
fn unknown(word: &str, command: &Command, program: &Command) -> Option<String> {
    let name = command.get_name();
    let Some(flag) = word.strip_prefix("--") else {
        return match name {
            "expect" if word.strip_prefix('-').is_some_and(|rest| rest.starts_with(char::is_numeric)) => {
                Some("a term with a negative weight goes last, after the flags and `--`".into())
            }
            _ if word.starts_with('-') => None,
            "expect" => Some(
                "a sum of several Pauli products goes in a file, one on each line: --observable FILE".into(),
            ),
            "infer" if Path::new(word).is_file() => {
                Some("a file of evidence goes after --evidence, and a CSV file of cases after --rows".into())
            }
            "infer" => Some(format!(
                "ask for a variable with --query {word}, or observe it with --observe {word}=VALUE"
            )),
            _ => Some(format!("`tn help {name}` shows where each argument goes")),
        };
    };
    if flag == "out" || flag == "output" {
        return Some(format!("`tn {name}` prints its answer: add `> FILE` to save it"));
    }
    let has_flag = |other: &&Command| other.get_arguments().any(|argument| argument.get_long() == Some(flag));
    if has_flag(&command) {
        return Some("`--` ends the flags, so put them all before it".into());
    }
    let owners: Vec<_> = program
        .get_subcommands()
        .filter(has_flag)
        .map(|other| format!("`tn {}`", other.get_name()))
        .collect();
    (!owners.is_empty()).then(|| format!("{word} is a flag of {}, and not of `tn {name}`", owners.join(", ")))
}

/// The one line for a failure, in the program's words and with the next step if the library cannot know it.
pub(crate) fn message(error: &anyhow::Error) -> String {
    let message = format!("{error:#}");
    let plan_error = error.downcast_ref().or(match library_error(error) {
        Some(tn::Error::Plan(error)) => Some(error),
        _ => None,
    });
    let next = match (plan_error, library_error(error), kind(error)) {
        (Some(tn::plan::Error::Option { name, .. }), ..) => {
            let flag = if *name == "cache" { "plan-cache".into() } else { name.replace('_', "-") };
            return message.replace(&format!("invalid {name}:"), &format!("invalid --{flag}:"));
        }
        (Some(tn::plan::Error::MemoryLimit { limit: ..LEAST_LIKELY_LIMIT, .. }), ..) => {
            "a bare number is in bytes, so give --memory-limit a unit, as in 8GiB"
        }
        (Some(tn::plan::Error::PlanFile(_)), ..) => "leave out --plan to search for a new one",
        (_, Some(tn::Error::UnknownDevice { .. } | tn::Error::MissingFeature { .. }), _) => {
            "`tn devices` lists those of this machine"
        }
        (.., Some(tn::ErrorKind::MemoryLimit)) if message.contains("matrix product state") => {
            "see --memory-limit and --mps"
        }
        (.., Some(tn::ErrorKind::MemoryLimit)) => "--memory-limit sets the limit",
        (.., Some(tn::ErrorKind::NoFinalState)) => "use `tn sample` with --shots 1000",
        (.., Some(tn::ErrorKind::OutOfRange)) if message.contains("qubit") => "qubits are counted from 0",
        (.., Some(tn::ErrorKind::OutOfRange)) if message.starts_with("slices ") => {
            "--min-slices makes a new plan with more"
        }
        _ => return message,
    };
    format!("{message}; {next}")
}

/// The error of `tn` itself, from within that of any crate over it.
fn library_error(error: &anyhow::Error) -> Option<&tn::Error> {
    match (error.downcast_ref(), error.downcast_ref(), error.downcast_ref()) {
        (Some(tn_formats::Error::Tn(error)), ..)
        | (_, Some(tn_circuit::Error::Tn(error)), _)
        | (.., Some(tn_infer::Error::Tn(error))) => Some(error),
        _ => error.downcast_ref(),
    }
}

fn kind(error: &anyhow::Error) -> Option<tn::ErrorKind> {
    library_error(error)
        .map(tn::Error::kind)
        .or_else(|| error.downcast_ref().map(tn_formats::Error::kind))
        .or_else(|| error.downcast_ref().map(tn_circuit::Error::kind))
        .or_else(|| error.downcast_ref().map(tn_infer::Error::kind))
}
