//! Reading the file's TOML. Every mistake in it is found here, and told with its line and column.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::{Code, Config, FunctionConfig, Options, QueueConfig, names};
use crate::error::{Error, Result, printable, suggestion};
use crate::function::Shape;
use crate::options::{self, Description, FunctionOptions, QueueOptions, SchedulerOptions};
use crate::remote::Remote;
use crate::scheduler::check_name;

type Key<'a> = Spanned<DeString<'a>>;
type Value<'a> = Spanned<DeValue<'a>>;

pub struct Source<'a> {
    pub path: &'a Path,
    pub text: &'a str,
    pub folder: PathBuf,
}

/// The entries of one table, each of which is taken out as it is understood.
struct Section<'a> {
    source: &'a Source<'a>,
    place: Range<usize>,
    entries: Vec<(&'a Key<'a>, &'a Value<'a>)>,
    /// Those that have been asked for.
    known: Vec<&'static str>,
}

impl<'a> Source<'a> {
    fn at(&self, place: &Range<usize>, mistake: impl fmt::Display) -> Error {
        let before = &self.text[..self.text.floor_char_boundary(place.start)];
        let line = before.matches('\n').count() + 1;
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        let path = printable(&self.path.to_string_lossy());
        Error::invalid(format_args!("{path}:{line}:{column}: {mistake}"))
    }

    pub fn config(&self) -> Result<Config> {
        let root = DeTable::parse(self.text).map_err(|mistake| {
            let hint = "in TOML, text such as \"2s\" or \"process\" is in straight quotes";
            let place = mistake.span().unwrap_or_default();
            let is_value =
                self.text[..place.start].rsplit('\n').next().is_some_and(|it| it.contains('='));
            let message = printable(mistake.message());
            self.at(&place, if is_value { format!("{message}; {hint}") } else { message })
        })?;
        let mut top = Section::new(self, 0..0, root.get_ref());
        let name = top.take("name").map(|name| self.name(name)).transpose()?;
        let (queues, functions) = (top.tables("queues")?, top.tables("functions")?);
        let mut options = SchedulerOptions::default();
        let options = top.options(&[SchedulerOptions::REFERENCE], |it, to| options.set(it, to))?;
        if queues.is_empty() {
            return Err(self.at(&(0..0), "there is no queue; add a table such as [queues.rate]"));
        }
        let known: Vec<_> = queues.iter().map(|(name, _)| name.clone()).collect();
        let function = |(name, section): (String, Section<'_>)| match known.contains(&name) {
            true => Err(self.at(&section.place, format_args!("there is a queue {name:?} already"))),
            false => section.function(name, &known),
        };
        Ok(Config {
            name,
            folder: self.folder.clone(),
            options,
            queues: queues
                .into_iter()
                .map(|(name, it)| it.queue(name, &known))
                .collect::<Result<_>>()?,
            functions: functions.into_iter().map(function).collect::<Result<_>>()?,
        })
    }

    /// What the options table reads.
    fn text(&self, value: &Value<'_>) -> Result<String> {
        match value.get_ref() {
            DeValue::String(text) if text.contains(char::REPLACEMENT_CHARACTER) => {
                Err(self.at(&value.span(), "this is not UTF-8; save the file as that"))
            }
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Integer(it) => u64::from_str_radix(it.as_str(), it.radix())
                .map_or_else(|_| Ok(it.to_string()), |number| Ok(number.to_string())),
            DeValue::Float(number) => Ok(number.to_string()),
            DeValue::Boolean(flag) => Ok(flag.to_string()),
            DeValue::Array(items) => {
                Ok(items.iter().map(|it| self.text(it)).collect::<Result<Vec<_>>>()?.join(","))
            }
            other => {
                Err(self.at(&value.span(), format_args!("a {} will not do here", other.type_str())))
            }
        }
    }

    fn name(&self, value: &Value<'_>) -> Result<String> {
        let name = self.text(value)?;
        check_name("scheduler", &name).map(|()| name).map_err(|it| self.at(&value.span(), it))
    }

    fn queue_among(&self, value: &Value<'_>, known: &[String]) -> Result<String> {
        let name = self.text(value)?;
        if known.contains(&name) {
            return Ok(name);
        }
        let nearest = suggestion(&name, names(known));
        Err(self.at(&value.span(), format_args!("there is no queue {name:?}{nearest}")))
    }

    fn queues_among(&self, list: &Value<'_>, known: &[String]) -> Result<Vec<String>> {
        let not_a_list =
            || self.at(&list.span(), "this must be a list, such as [\"rate\", \"tax\"]");
        let items = list.get_ref().as_array().ok_or_else(not_a_list)?;
        items.iter().map(|item| self.queue_among(item, known)).collect()
    }

    /// Both sides of its last colon.
    fn reference(&self, value: &Value<'_>, example: &str) -> Result<(String, String)> {
        let text = self.text(value)?;
        let sides = text.rsplit_once(':').map(|(left, right)| (left.trim(), right.trim()));
        let sides = sides.filter(|(left, right)| !left.is_empty() && !right.is_empty());
        let wrong = || self.at(&value.span(), format_args!("{text:?} is not like {example:?}"));
        sides.map(|(left, right)| (left.into(), right.into())).ok_or_else(wrong)
    }

    fn python(&self, value: &Value<'_>) -> Result<String> {
        self.reference(value, "billing.rates:rate").map(|(module, name)| format!("{module}:{name}"))
    }

    fn plugin(&self, value: &Value<'_>) -> Result<Code> {
        let (library, symbol) = self.reference(value, "./librate.so:rate")?;
        let library: PathBuf = self.folder.join(library).components().collect();
        let missing =
            |cause| self.at(&value.span(), format_args!("cannot read {library:?}: {cause}"));
        fs::metadata(&library).map_err(missing)?;
        Ok(Code::Plugin { library, symbol })
    }
}

impl<'a> Section<'a> {
    fn new(source: &'a Source<'a>, place: Range<usize>, table: &'a DeTable<'a>) -> Self {
        Self { source, place, entries: table.iter().collect(), known: Vec::new() }
    }

    fn of(source: &'a Source<'a>, key: &Key<'_>, value: &'a Value<'a>) -> Result<Self> {
        let not_a_table =
            || source.at(&key.span(), format_args!("{:?} must be a table", key.get_ref()));
        Ok(Self::new(source, key.span(), value.get_ref().as_table().ok_or_else(not_a_table)?))
    }

    fn take_entry(&mut self, name: &'static str) -> Option<(&'a Key<'a>, &'a Value<'a>)> {
        self.known.push(name);
        let place = self.entries.iter().position(|(key, _)| key.get_ref() == name)?;
        Some(self.entries.remove(place))
    }

    fn take(&mut self, name: &'static str) -> Option<&'a Value<'a>> {
        self.take_entry(name).map(|(_, value)| value)
    }

    /// The tables in one of its own, by their names.
    fn tables(&mut self, name: &'static str) -> Result<Vec<(String, Self)>> {
        let Some((key, value)) = self.take_entry(name) else { return Ok(Vec::new()) };
        let table = |(key, value): (&Key<'_>, _)| {
            let section = Self::of(self.source, key, value)?;
            check_name("queue or function", key.get_ref()).map_err(|it| section.mistake(it))?;
            Ok((key.get_ref().to_string(), section))
        };
        Self::of(self.source, key, value)?.entries.into_iter().map(table).collect()
    }

    fn mistake(&self, mistake: impl fmt::Display) -> Error {
        self.source.at(&self.place, mistake)
    }

    /// All that is left, which `set` must know.
    fn options(
        &self,
        tables: &[&[Description]],
        mut set: impl FnMut(&str, &str) -> Result<bool>,
    ) -> Result<Options> {
        let known =
            || tables.iter().flat_map(|it| it.iter().map(|row| row.name)).chain(self.known.clone());
        let option = |(key, value): &(&Key<'_>, &Value<'_>)| {
            let name = key.get_ref().as_ref();
            if !known().any(|known| known == name) {
                let mistake = match options::owner(name) {
                    Ok(owner) => {
                        format!("{name} is an option of a {owner}, so it does not belong here")
                    }
                    Err(_) => format!("{name:?} means nothing here{}", suggestion(name, known())),
                };
                return Err(self.source.at(&key.span(), mistake));
            }
            let text = self.source.text(value)?;
            set(name, &text).map_err(|mistake| self.source.at(&value.span(), mistake))?;
            Ok((name.to_owned(), text))
        };
        self.entries.iter().map(option).collect()
    }

    fn agent(&mut self, own: &[String], known: &[String]) -> Result<Option<String>> {
        let Some(value) = self.take("agent") else { return Ok(None) };
        match self.source.queue_among(value, known)? {
            agent if own.contains(&agent) => {
                let mistake =
                    format_args!("{agent:?} cannot be its agent and one of its queues too");
                Err(self.source.at(&value.span(), mistake))
            }
            agent => Ok(Some(agent)),
        }
    }

    fn queue(mut self, name: String, known: &[String]) -> Result<QueueConfig> {
        let source = self.source;
        let [plugin, python, open, close, isolation, remote, url] =
            ["plugin", "python", "open", "close", "isolation", "remote", "url"]
                .map(|key| self.take(key));
        let agent = self.agent(std::slice::from_ref(&name), known)?;
        let mut queue =
            QueueOptions { max_workers: crate::os::usable_cpus(), ..Default::default() };
        let mut function = FunctionOptions::default();
        let tables = [QueueOptions::REFERENCE, FunctionOptions::REFERENCE];
        let mut options =
            self.options(&tables, |it, to| Ok(queue.set(it, to)? || function.set(it, to)?))?;
        let has = |option| options.iter().any(|(it, _)| it == option);

        if remote.or(url).is_some() {
            if let Some(stray) =
                [plugin, python, open, close, isolation].into_iter().flatten().next()
            {
                return Err(
                    source.at(&stray.span(), "a remote queue has no code or isolation here")
                );
            }
            let incomplete =
                || self.mistake(format_args!("queue {name:?} needs both remote and url"));
            let (target, url) = remote.zip(url).ok_or_else(incomplete)?;
            let remote = Remote::new(&source.text(url)?, &source.text(target)?, &source.folder);
            let code = Code::Remote(remote.map_err(|mistake| source.at(&target.span(), mistake))?);
            return Ok(QueueConfig { name, code, is_isolated: false, options, agent });
        }
        let choices = "isolation must be \"thread\" or \"process\"";
        let isolation =
            isolation.ok_or_else(|| self.mistake(format_args!("queue {name:?}: {choices}")))?;
        let is_isolated = match source.text(isolation)?.as_str() {
            given @ ("thread" | "process") => given == "process",
            other => {
                let nearest = suggestion(other, ["thread", "process"]);
                return Err(
                    source.at(&isolation.span(), format_args!("{choices}, not {other:?}{nearest}"))
                );
            }
        };
        if !is_isolated && !has("max_workers") {
            queue.max_workers = QueueOptions::default().max_workers;
        }
        let checked = queue.check().and(queue.check_isolation(is_isolated)).and(function.check());
        checked.map_err(|mistake| self.mistake(mistake.in_queue(&name)))?;

        let hook = |value: Option<_>| value.map(|it| source.python(it)).transpose();
        let code = match (plugin, python, open.or(close)) {
            (Some(plugin), None, None) => source.plugin(plugin)?,
            (Some(_), None, Some(hook)) => {
                return Err(source.at(&hook.span(), "a plugin exports its own hooks"));
            }
            (None, Some(python), _) => Code::Python {
                handler: source.python(python)?,
                open: hook(open)?,
                close: hook(close)?,
            },
            _ => {
                return Err(self.mistake(format_args!(
                    "queue {name:?} needs one of plugin, python and remote"
                )));
            }
        };
        if matches!(code, Code::Python { .. }) && !has("codec") {
            options.push(("codec".into(), "json".into()));
        }
        Ok(QueueConfig { name, code, is_isolated, options, agent })
    }

    fn function(mut self, name: String, known: &[String]) -> Result<FunctionConfig> {
        let source = self.source;
        let (listed, order) = (self.take("queues"), self.take_entry("after"));
        let queues =
            listed.map(|it| source.queues_among(it, known)).transpose()?.unwrap_or_default();
        let agent = self.agent(&queues, known)?;
        let mut function = FunctionOptions::default();
        let mut options =
            self.options(&[FunctionOptions::REFERENCE], |it, to| function.set(it, to))?;
        options.extend(agent.map(|agent| ("agent".into(), agent)));
        let about = |mistake: Error| self.mistake(mistake.in_function(&name));
        let shape = function.check().and_then(|()| Shape::new(&names(&queues))).map_err(about)?;
        let mut after = Vec::new();
        if let Some((key, value)) = order {
            let section = Self::of(source, key, value)?;
            for (queue, earlier) in &section.entries {
                after.push((queue.get_ref().to_string(), source.queues_among(earlier, &queues)?));
            }
            let pairs: Vec<_> = after.iter().map(|(it, earlier)| (&**it, names(earlier))).collect();
            shape.with_after(&pairs).map_err(|mistake| section.mistake(mistake))?;
        }
        Ok(FunctionConfig { name, queues, after, options })
    }
}
