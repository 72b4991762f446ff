//! The options that name parts of a policy.

use std::path::{Path, PathBuf};

use sendonce_actuators::upstream::Upstream;
use sendonce_core::capability::{Pattern, parse_url};
use sendonce_core::id::Time;
use sendonce_core::policy::{Approver, Limit, Policy, Quorum, Rule, Standing};
use sendonce_core::{Error, Result, text};

use crate::commands::milliseconds;
use crate::{files, keys};

#[derive(clap::Args)]
pub struct Parts {
    /// A site to work on: a URL, a host glob, or `public`. Reads pass there, and writes need a grant.
    #[arg(long, value_name = "URL")]
    origin: Vec<String>,
    /// Someone who may sign, with their OpenSSH public key.
    #[arg(long, value_name = "NAME=PUBKEY_FILE")]
    approver: Vec<String>,
    /// An environment variable of the host, and the origin that it may go to.
    #[arg(long, value_name = "NAME=ORIGIN")]
    secret: Vec<String>,
    /// DECISION namespace:action:scope, where DECISION is read, stage, allow, approve or deny.
    #[arg(long, value_name = "RULE")]
    rule: Vec<String>,
    /// A certificate authority to trust beside the system's.
    #[arg(long, value_name = "PEM")]
    ca: Vec<PathBuf>,
    /// Requests that match need this many approvers. So does any later change of policy.
    #[arg(long, value_name = "NUMBER=PATTERN")]
    quorum: Vec<String>,
    /// This approver may sign only for requests that match.
    #[arg(long, value_name = "NAME=PATTERN")]
    limit: Vec<String>,
    /// Lets matching requests leave unsigned, within bounds: 'NAME=PATTERN until=DATE count=N sum=FIELD:AMOUNT per=1day'.
    #[arg(long, value_name = "GRANT")]
    standing: Vec<String>,
}

impl Parts {
    /// When `removing`, an approver, a secret or a standing grant may be given by name alone.
    pub fn read(&self, removing: bool) -> Result<Policy> {
        let mut policy = Policy {
            origins: self.origin.iter().map(|origin| origin.clone().try_into()).collect::<Result<_>>()?,
            rules: self.rule.iter().map(|source| rule(source)).collect::<Result<_>>()?,
            certificates: self.ca.iter().map(|path| certificate(path)).collect::<Result<_>>()?,
            quorums: self.quorum.iter().map(|option| quorum(option)).collect::<Result<_>>()?,
            standing: self.standing.iter().map(|option| standing(option, removing)).collect::<Result<_>>()?,
            ..Policy::default()
        };
        for option in &self.limit {
            let (name, pattern) = named(option, false, "--limit NAME=PATTERN")?;
            policy.limits.push(Limit { approver: name.into(), pattern: pattern_in(pattern)? });
        }
        for option in &self.approver {
            let (name, file) = named(option, removing, "--approver NAME=PUBKEY_FILE")?;
            let key = file.map(|file| keys::public(Path::new(file))).transpose()?;
            policy.approvers.push(Approver { name: name.into(), key: key.unwrap_or_default() });
        }
        for option in &self.secret {
            let (name, origin) = named(option, removing, "--secret NAME=ORIGIN")?;
            if let Some(app) =
                origin.filter(|origin| origin.strip_prefix("desktop:").is_some_and(|app| !app.is_empty()))
            {
                policy.secrets.entry(name.into()).or_default().insert(app.into());
                continue;
            }
            // What follows the `=` may be the secret itself, typed by mistake, so it is not repeated.
            let hint = format!("Give the site, as in {name}=https://shop.example. The value stays in the environment.");
            let refuse = || Error::new("bad_secret", format!("the origin of the secret {name} is not a URL"), &hint);
            let origin =
                origin.map(|origin| parse_url(origin).ok().filter(|_| !origin.contains('*')).ok_or_else(refuse));
            let origin = origin.transpose()?.map(|url| url.origin().ascii_serialization());
            policy.secrets.entry(name.into()).or_default().extend(origin);
        }
        Ok(policy)
    }
}

fn named<'a>(option: &'a str, alone: bool, form: &str) -> Result<(&'a str, Option<&'a str>)> {
    let (name, value) = option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value)));
    if name.trim().is_empty() || name.len() > 100 || name.contains(text::is_invisible) || (value.is_none() && !alone) {
        return Err(Error::new(
            "bad_usage",
            format!("{} is not usable", text::quote(&text::clip(name))),
            format!("Write {form}."),
        ));
    }
    Ok((name, value))
}

fn certificate(path: &Path) -> Result<String> {
    let pem = files::read_text(path, files::SMALL)?;
    if pem.contains("PRIVATE KEY") {
        let hint = "Give a file with the certificate alone: the policy is shown to auditors.";
        return Err(Error::new("bad_certificate", format!("{} holds a private key", path.display()), hint));
    }
    Upstream::new(std::slice::from_ref(&pem)).map_err(|error| error.at(path.display()))?;
    Ok(pem)
}

/// A mistyped method would make a rule that never matches, and a `deny` that holds nothing back.
fn rule(source: &str) -> Result<Rule> {
    const METHODS: &str = "GET HEAD OPTIONS POST PUT PATCH DELETE QUERY PURGE LINK UNLINK \
        ACL COPY LOCK MERGE MKCALENDAR MKCOL MOVE PROPFIND PROPPATCH REPORT SEARCH UNLOCK";
    let rule = Rule::try_from(source.to_owned())?;
    let pattern = rule.pattern.to_string().to_ascii_uppercase();
    match pattern.strip_prefix("HTTP:").and_then(|rest| rest.split(':').next()) {
        Some(method) if !method.contains('*') && !METHODS.split(' ').any(|known| known == method) => {
            let hint = format!("Check its spelling. For a method of the server's own, write {method}*.");
            Err(Error::new("bad_rule", format!("{method} is not an HTTP method"), hint))
        }
        _ => Ok(rule),
    }
}

fn quorum(option: &str) -> Result<Quorum> {
    let (needs, pattern) = named(option, false, "--quorum NUMBER=PATTERN")?;
    let refuse = || {
        Error::new(
            "bad_usage",
            format!("{} is not a number of approvers", text::quote(needs)),
            "Write --quorum 2=PATTERN.",
        )
    };
    Ok(Quorum {
        needs: needs.parse().ok().filter(|needs| *needs > 0).ok_or_else(refuse)?,
        pattern: pattern_in(pattern)?,
    })
}

fn pattern_in(text: Option<&str>) -> Result<Pattern> {
    text.unwrap_or("*:*:*").to_owned().try_into()
}

fn standing(option: &str, removing: bool) -> Result<Standing> {
    let form =
        "--standing 'NAME=PATTERN until=DATE count=N sum=FIELD:AMOUNT per=DURATION', with until and count or sum";
    let refuse = |what: &str| {
        Error::new("bad_usage", format!("a standing grant cannot have {}", text::quote(what)), format!("Write {form}."))
    };
    let (name, rest) = named(option, removing, form)?;
    let mut words = rest.unwrap_or_default().split_whitespace();
    let mut standing = Standing {
        name: name.into(),
        pattern: pattern_in(words.next())?,
        until: Time(0),
        count: None,
        sum: None,
        per: None,
    };
    for word in words {
        let mut read = || {
            match word.split_once('=')? {
                ("until", date) => {
                    standing.until = date.parse().or_else(|_| format!("{date}T23:59:59Z").parse()).ok()?
                }
                ("count", count) => standing.count = Some(count.parse().ok()?),
                ("sum", sum) => {
                    standing.sum =
                        Some(sum.rsplit_once(':').and_then(|(field, most)| Some((field.into(), most.parse().ok()?)))?)
                }
                ("per", span) => {
                    standing.per = Some(u32::try_from(milliseconds(span).ok()? / 1000).ok()?.try_into().ok()?)
                }
                _ => return None,
            }
            Some(())
        };
        read().ok_or_else(|| refuse(word))?;
    }
    let is_bounded = standing.until > Time(0) && (standing.count.is_some() || standing.sum.is_some());
    if removing || is_bounded { Ok(standing) } else { Err(refuse("no end or no bound")) }
}
