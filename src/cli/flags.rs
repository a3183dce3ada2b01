//! The author's own flags, made from the schema of a struct and read back into it.

use std::sync::Arc;

use clap::{Arg, ArgAction, ArgMatches};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::matches::{all, levels};
use crate::schema::{Compiler, Field, Reading, Schema, Source};
use crate::wire::json::Document;

/// The names that an author cannot use. Any other flag of ours gives way to the author's.
const RESERVED: [&str; 6] = ["answer", "help", "json", "scopes", "strict", "version"];

pub(super) struct Flags {
    schema: Arc<Schema>,
    flags: Vec<Flag>,
}

struct Flag {
    field: Field,
    /// With its dashes, which also keeps it apart from the ids of our own arguments.
    long: String,
    schema: Value,
}

impl Flags {
    pub(super) fn of<F: JsonSchema + 'static>() -> Self {
        let owner = std::any::type_name::<F>();
        let schema = Compiler::default().compile(&Source::input::<F>());
        let schema = schema.unwrap_or_else(|cause| panic!("`{owner}` has a bad schema: {cause}"));
        assert!(schema.is_object(), "`{owner}` must be a struct with a named field for each flag");
        let flag = |field: Field| {
            let name = field.name.replace('_', "-");
            assert!(!RESERVED.contains(&&*name), "--{name} is built in: rename it in `{owner}`");
            let schema = schema.json()["properties"][&field.name].clone();
            Flag { field, long: format!("--{name}"), schema }
        };
        let flags = schema.fields().into_iter().map(flag).collect();
        Self { schema, flags }
    }

    /// The name for a flag of ours: `name`, unless the author has taken that.
    pub(super) fn free_name(&self, name: &str) -> String {
        match self.flags.iter().any(|flag| flag.long[2..] == *name) {
            true => format!("mortise-{name}"),
            false => name.to_owned(),
        }
    }

    pub(super) fn about(&self) -> Option<&str> {
        self.schema.description()
    }

    pub(super) fn args(&self) -> impl Iterator<Item = Arg> {
        self.flags.iter().map(|flag| {
            let Flag { field, long, schema } = flag;
            let arg = Arg::new(long).long(long[2..].to_owned());
            let mut help = field.description.clone().unwrap_or_default().replace('\n', " ");
            if flag.is_switch() {
                return arg.action(ArgAction::SetTrue).help(help);
            }
            if !field.choices.is_empty() {
                help += &format!(" [one of: {}]", field.choices.join(", "));
            }
            if let Some(default) = schema.get("default").filter(|_| !flag.is_list()) {
                help += &format!(" [default: {default}]");
            }
            let name = field.title.clone().unwrap_or_else(|| field.name.to_uppercase());
            arg.action(ArgAction::Append).allow_negative_numbers(true).value_name(name).help(help)
        })
    }

    /// The flags, and the arguments that give the same flags from any working directory.
    pub(super) fn read<F: DeserializeOwned>(
        &self,
        matches: &ArgMatches,
    ) -> Result<(F, Vec<String>), String> {
        let (mut fields, mut repeated) = (Map::new(), Vec::new());
        for flag in &self.flags {
            let Flag { field, long, .. } = flag;
            if flag.is_switch() {
                let is_set = levels(matches).any(|level| level.get_flag(long));
                repeated.extend(is_set.then(|| long.clone()));
                fields.insert(field.name.clone(), is_set.into());
                continue;
            }
            let values: Vec<_> = levels(matches).flat_map(|level| all(level, long)).collect();
            repeated.extend(values.iter().flat_map(|value| flag.as_arguments(value)));
            let value = match values[..] {
                [] if !field.required => continue,
                _ if flag.is_list() => values.into_iter().cloned().collect(),
                [] => return Err(format!("{long} is required")),
                [value] => Value::from(value.as_str()),
                _ => return Err(format!("{long} was given more than once")),
            };
            fields.insert(field.name.clone(), value);
        }
        let document = Document::of(&fields).map_err(|error| error.to_string())?;
        let flags = self.schema.read(Some(document.root()), Reading::Text);
        Ok((flags.map_err(|issues| self.naming_flags(&issues.to_string()))?, repeated))
    }

    /// Each issue starts with the name of a field, and the user knows only its flag.
    fn naming_flags(&self, issues: &str) -> String {
        let reword = |issue: &str| {
            let name = issue.split([':', '[']).next().unwrap_or_default();
            let flag = self.flags.iter().find(|flag| flag.field.name == name);
            flag.map_or_else(|| issue.to_owned(), |flag| issue.replacen(name, &flag.long, 1))
        };
        format!("a flag is wrong: {}", Vec::from_iter(issues.split("; ").map(reword)).join("; "))
    }
}

impl Flag {
    /// A `bool` that is on by default takes a value instead, since a switch could never turn it off.
    fn is_switch(&self) -> bool {
        self.schema["type"] == "boolean" && self.schema["default"] != true
    }

    fn is_list(&self) -> bool {
        self.schema["type"] == "array"
    }

    fn as_arguments(&self, value: &str) -> Vec<String> {
        let title = self.field.title.as_deref().unwrap_or_default();
        let kind = title.strip_suffix("_OR_URL").filter(|_| !value.contains("://"));
        let is_path = matches!(kind.unwrap_or(title), "FILE" | "DIR" | "PATH");
        match std::path::absolute(value) {
            Ok(path) if is_path => vec![self.long.clone(), path.to_string_lossy().into_owned()],
            _ if value.starts_with('-') => vec![format!("{}={value}", self.long)],
            _ => vec![self.long.clone(), value.to_owned()],
        }
    }
}
