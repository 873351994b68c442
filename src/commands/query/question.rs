//! A query with the values of its parameters.

use anyhow::Result;
use indexmap::IndexMap;
use rusqlite::Statement;
use rusqlite::types::Value;

use super::named::{self, Absent, NamedQuery, Parameter, ValueKind};
use super::origins::since_origin;
use crate::base::error::usage_error;
use crate::base::text::{Text, text};
use crate::base::time::{Nanos, Timestamp};
use crate::checks::CheckId;
use crate::commands::clock::epoch_time;

pub struct Question {
    pub sql: String,
    values: IndexMap<String, Given>,
}

enum Given {
    Plain(Value),
    /// It can be converted only once the capture's start is known.
    Epoch(Timestamp),
}

pub type TimeParser = fn(&str) -> Result<Nanos, Text>;

impl Question {
    /// `query` is SQL or a name, and `assignments` are `NAME=VALUE`.
    pub fn new(query: &str, assignments: &[String], time: TimeParser) -> Result<Self> {
        let mut given = IndexMap::new();
        for assignment in assignments {
            let Some((name, value)) = assignment.split_once('=') else {
                let remedy = text!(
                    "write parameters as NAME=VALUE, and put SQL in quotes",
                    "参数请写成 NAME=VALUE，SQL 请用引号括起来"
                );
                return Err(usage_error(
                    text!("{assignment:?} is not a parameter", "{assignment:?} 不是参数"),
                    remedy,
                ));
            };
            if given.insert(name, value).is_some() {
                return Err(usage_error(
                    text!("{name} is given twice", "{name} 重复出现"),
                    text!("give it once", "请只指定一次"),
                ));
            }
        }
        if let Some(named) = named::ALL.iter().find(|it| it.name == query.replace('_', "-")) {
            return Self::named(named, &given, time);
        }
        let values =
            given.into_iter().map(|(name, text)| (name.to_owned(), Given::Plain(guess(text))));
        Ok(Self { sql: query.to_owned(), values: values.collect() })
    }

    fn named(named: &NamedQuery, given: &IndexMap<&str, &str>, time: TimeParser) -> Result<Self> {
        let (query, synopsis) = (named.name, named.synopsis());
        let misuse =
            |cause: Text| usage_error(cause, text!("write {synopsis}", "写法：{synopsis}"));
        if let Some(name) =
            given.keys().find(|name| named.parameters.iter().all(|it| it.name != **name))
        {
            return Err(misuse(text!(
                "{query} has no parameter {name:?}",
                "{query} 没有参数 {name:?}"
            )));
        }
        given.get("check").map(|id| CheckId::parse(id)).transpose()?;
        let mut values = IndexMap::new();
        for &Parameter { name, kind, absent, .. } in named.parameters {
            let value = match (given.get(name).copied(), absent) {
                (Some(text), _) | (None, Absent::Default(text)) => parse(text, kind, time)
                    .map_err(|expected| {
                        misuse(text!(
                            "{name}={text}: {expected}",
                            "{name}={text}：{expected}",
                            expected
                        ))
                    })?,
                (None, Absent::Null) => Given::Plain(Value::Null),
                (None, Absent::Refused) => {
                    return Err(misuse(text!("{query} needs {name}", "{query} 需要参数 {name}")));
                }
            };
            values.insert(name.to_owned(), value);
        }
        Ok(Self { sql: named.sql.to_owned(), values })
    }

    /// Fails unless the statement's parameters are just those that were given.
    pub fn check(&self, statement: &Statement) -> Result<()> {
        let names = Vec::from_iter(parameter_names(statement));
        if let Some(name) = names.iter().find(|name| !self.values.contains_key(**name)) {
            let remedy = text!(
                "write a parameter as :NAME, and add NAME=VALUE after the query",
                "参数在 SQL 中写作 :NAME，并在查询之后加上 NAME=VALUE"
            );
            return Err(usage_error(
                text!("the parameter :{name} has no value", "参数 :{name} 没有值"),
                remedy,
            ));
        }
        match self.values.keys().find(|name| !names.contains(&name.as_str())) {
            Some(name) => Err(usage_error(
                text!("the query has no parameter :{name}", "查询中没有参数 :{name}"),
                text!("use it in the query, or leave it out", "请在查询中使用它，或将其去掉"),
            )),
            None => Ok(()),
        }
    }

    pub fn bind(&self, statement: &mut Statement, origins: &[Option<Timestamp>]) -> Result<()> {
        self.check(statement)?;
        let given = Vec::from_iter(parameter_names(statement).map(|name| &self.values[name]));
        for (given, position) in given.into_iter().zip(1_usize..) {
            let value = match given {
                Given::Plain(value) => value.clone(),
                Given::Epoch(at) => since_origin(*at, origins)
                    .map(Nanos::micros)
                    .ok_or_else(|| {
                        let cause = text!(
                            "{at} is an epoch time, and no capture's start is known",
                            "{at} 是 Unix 时间戳，但各份采集的起始时间都未知"
                        );
                        usage_error(
                            cause,
                            text!(
                                "give a time since the start, such as 40ms",
                                "请使用相对于采集开始的时间，如 40ms"
                            ),
                        )
                    })?
                    .into(),
            };
            statement.raw_bind_parameter(position, value)?;
        }
        Ok(())
    }
}

/// Without their first character. A bare `?` has an empty name.
fn parameter_names<'a>(statement: &'a Statement) -> impl Iterator<Item = &'a str> {
    (1..=statement.parameter_count())
        .map(|at| statement.parameter_name(at).map_or("", |it| &it[1..]))
}

fn parse(text: &str, kind: ValueKind, time: TimeParser) -> Result<Given, Text> {
    Ok(Given::Plain(match kind {
        ValueKind::Moment if text.starts_with('@') => {
            return Ok(Given::Epoch(Timestamp(time(&text[1..])?.0)));
        }
        ValueKind::Moment => match epoch_time(time(text)?) {
            Some(at) => return Ok(Given::Epoch(at)),
            None => time(text)?.micros().into(),
        },
        ValueKind::Duration => time(text)?.micros().into(),
        ValueKind::Count if text == "all" => Value::Integer(-1),
        ValueKind::Count => text
            .parse::<u32>()
            .or(Err(text!("expected a whole number, or all", "应为整数或 all")))?
            .into(),
        ValueKind::Text => text.to_owned().into(),
    }))
}

/// A number, if it is written as one.
fn guess(text: &str) -> Value {
    let whole = text.parse::<i64>().ok().filter(|it| it.to_string() == text).map(Value::Integer);
    let real = || text.parse::<f64>().ok().filter(|it| it.is_finite() && text.contains('.'));
    whole.or_else(|| real().map(Value::Real)).unwrap_or_else(|| text.to_owned().into())
}
