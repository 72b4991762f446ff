//! A host that writes whatever records it is told to, and signs them correctly.

use std::time::Duration;

use ed25519_dalek::SigningKey;
use sendonce_core::evidence::{Rehearsal, Report, Response};
use sendonce_core::id::{EffectId, Fingerprint, HostKey, RecordId, Time};
use sendonce_core::outcome::Outcome;
use sendonce_core::pack::{Scope, Writer};
use sendonce_core::policy::{Amount, Decision, Draw, Policy};
use sendonce_core::proof::Trust;
use sendonce_core::record::{Event, FORMAT, Payload, Record, Stored, Subject};
use sendonce_core::request::Request;
use sendonce_core::rules::{self, Shared};
use sendonce_core::signature::{Namespace, Signed};
use sendonce_core::statement::{self, Act, Member, Terms};
use sendonce_core::verify::{Demands, Verification, verify};
use sendonce_core::{batch, cbor};

use crate::people::Person;
use crate::{ORIGIN, request};

pub const MINUTE: Duration = Duration::from_secs(60);

pub fn payment(path: &str, amount: u32) -> Request {
    request("POST", &format!("{ORIGIN}{path}"), &[], format!(r#"{{"amount":{amount}}}"#))
}

#[derive(Clone)]
pub struct Book {
    pub key: SigningKey,
    pub shared: Shared,
    pub now: Time,
    /// The effect that the next records are about.
    pub id: EffectId,
    pub records: Vec<(Stored, Vec<Payload>)>,
    pub rehearsal: (RecordId, Rehearsal),
}

/// An event with its content.
pub type Entry = (Event, Vec<u8>);

fn signed(name: &'static str, namespace: Namespace, text: &str) -> Signed {
    let person = Person::named(name);
    Signed::new(text.as_bytes(), person.sign(namespace, text), &person.policy(ORIGIN)).unwrap()
}

impl Book {
    /// Its one approver is ana.
    pub fn new(host: u8) -> Self {
        let (key, now) = (SigningKey::from_bytes(&[host; 32]), Time(1_900_000_000_000));
        let policy = Person::named("ana").policy(ORIGIN);
        let event = Event::Founded { format: FORMAT, host: HostKey(key.verifying_key().to_bytes()), policy };
        let first = Stored::new(Record { at: now, subject: Subject::Ledger, prev: None, event, payloads: vec![] });
        let (shared, rehearsal) = (rules::found(&first).unwrap(), Rehearsal::new("Pay".into(), payment("/pay", 1)));
        Self {
            key,
            shared,
            now,
            id: "pay".parse().unwrap(),
            rehearsal: (first.id, rehearsal),
            records: vec![(first, vec![])],
        }
    }

    pub fn push(&mut self, subject: Subject, event: Event, contents: &[Vec<u8>]) -> &mut Self {
        let prev = self.records.iter().rfind(|(stored, _)| stored.record.subject == subject).map(|found| found.0.id);
        let payloads: Vec<_> = contents.iter().map(|content| Payload::new([0; 16], content)).collect();
        let named = payloads.iter().map(Payload::id).collect();
        self.records.push((Stored::new(Record { at: self.now, subject, prev, event, payloads: named }), payloads));
        self
    }

    pub fn add(&mut self, (event, content): Entry) -> &mut Self {
        self.push(Subject::Effect(self.id.clone()), event, Some(content).filter(|it| !it.is_empty()).as_slice())
    }

    pub fn last(&self) -> &Stored {
        &self.records.last().unwrap().0
    }

    pub fn about(&mut self, id: &str) -> &mut Self {
        self.id = id.parse().unwrap();
        self
    }

    pub fn wait(&mut self, minutes: u32) -> &mut Self {
        self.now = self.now + MINUTE * minutes;
        self
    }

    pub fn prepare(&mut self) -> &mut Self {
        self.add((Event::Prepared { by: "agent".into() }, b"a spec".into()))
    }

    pub fn rehearse(&mut self, request: Request, decision: Decision) -> &mut Self {
        let mut rehearsal = Rehearsal::new("Pay".into(), request);
        rehearsal.follow_ups.push(format!("http:POST:{ORIGIN}/receipt").try_into().unwrap());
        let needs = self.shared.policy.needs(&rehearsal.request).unwrap();
        let (policy, fingerprint) = (self.shared.version, Fingerprint([0; 32]));
        self.add((Event::Rehearsed { policy, decision, fingerprint, follow_ups: 1, needs }, cbor::encode(&rehearsal)));
        self.rehearsal = (self.last().id, rehearsal);
        self
    }

    /// Prepared and rehearsed, for a request that needs a grant.
    pub fn ask(&mut self) -> &mut Self {
        self.prepare().rehearse(payment("/pay", 120), Decision::Approve)
    }

    /// A grant of the latest rehearsal, with a nonce of its own.
    pub fn granting(&self, name: &'static str, namespace: Namespace, minutes: u32) -> Entry {
        let (expires, nonce) = (self.now + MINUTE * minutes, (self.records.len() as u128).to_be_bytes());
        let (rehearsal, policy) = (self.rehearsal.0, self.shared.version);
        let text = statement::grant(&self.shared, &self.id, rehearsal, &self.rehearsal.1, Terms { expires, nonce });
        (
            Event::Granted { rehearsal, policy, expires, signed: signed(name, namespace, &text), batch: None },
            text.into(),
        )
    }

    /// For an hour.
    pub fn grant(&mut self, name: &'static str) -> &mut Self {
        self.grant_as(name, Namespace::Grant, 60)
    }

    pub fn grant_as(&mut self, name: &'static str, namespace: Namespace, minutes: u32) -> &mut Self {
        self.add(self.granting(name, namespace, minutes))
    }

    /// A note of these rehearsals, and a grant of it that is yet to be given to any effect.
    pub fn batch(&mut self, name: &'static str, members: &[Member]) -> Event {
        let terms = Terms { expires: self.now + MINUTE * 60, nonce: [1; 16] };
        let text = statement::batch(&self.shared, members, terms);
        let noted = Event::Noted { kind: batch::KIND.into(), about: members.iter().map(|it| it.id.clone()).collect() };
        self.push(Subject::Topic("batch".into()), noted, &[cbor::encode(&members), text.clone().into()]);
        let (signed, batch) = (signed(name, Namespace::Grant, &text), Some(self.last().id));
        Event::Granted {
            rehearsal: self.rehearsal.0,
            policy: self.shared.version,
            expires: terms.expires,
            signed,
            batch,
        }
    }

    pub fn member(&self) -> Member {
        Member { id: self.id.clone(), record: self.rehearsal.0, rehearsal: self.rehearsal.1.clone() }
    }

    pub fn grant_from(&mut self, batch: &Event, member: &Member) -> &mut Self {
        let mut granted = batch.clone();
        if let Event::Granted { rehearsal, .. } = &mut granted {
            *rehearsal = member.record;
        }
        (self.id, self.rehearsal) = (member.id.clone(), (member.record, member.rehearsal.clone()));
        self.add((granted, vec![]))
    }

    pub fn saying(&self, name: &'static str, act: Act) -> Entry {
        let text = act.statement(&self.shared, &self.id, "a reason");
        let signed = signed(name, act.namespace(), &text);
        let event = match act {
            Act::Deny => Event::Denied { signed },
            Act::Erase => Event::Erased { signed },
            Act::Happened | Act::DidNotHappen => Event::Attested { happened: act == Act::Happened, signed },
        };
        (event, text.into())
    }

    pub fn say(&mut self, name: &'static str, act: Act) -> &mut Self {
        self.add(self.saying(name, act))
    }

    pub fn deny(&mut self, name: &'static str) -> &mut Self {
        self.say(name, Act::Deny)
    }

    /// Leaves these records' content out of every pack.
    pub fn withhold(&mut self, which: impl Fn(&Record) -> bool) -> &mut Self {
        self.records.iter_mut().filter(|(stored, _)| which(&stored.record)).for_each(|(_, content)| content.clear());
        self
    }

    /// A lease that takes this much from the standing grant `float`.
    pub fn draw(&mut self, amount: u64) -> &mut Self {
        let draw = Some(Draw { standing: "float".into(), amount: Amount(amount * 1_000_000) });
        self.add((
            Event::Leased { policy: self.shared.version, process: 1, draw },
            cbor::encode(&self.rehearsal.1.request),
        ))
    }

    pub fn lease(&mut self) -> &mut Self {
        self.lease_of(self.rehearsal.1.request.clone())
    }

    pub fn lease_of(&mut self, request: Request) -> &mut Self {
        self.add((Event::Leased { policy: self.shared.version, process: 1, draw: None }, cbor::encode(&request)))
    }

    pub fn follow_up(&mut self, path: &str, after: u16) -> &mut Self {
        self.add((Event::FollowedUp { policy: self.shared.version, number: 0, after }, cbor::encode(&payment(path, 0))))
    }

    pub fn finish(&mut self, outcome: Outcome, status: Option<u16>, code: Option<&str>) -> &mut Self {
        let answer = |status| Response { status, headers: Default::default(), body: String::new(), truncated: false };
        let report = Report { response: status.map(answer), ..Report::default() };
        self.add((Event::Finished { outcome, status, code: code.map(Into::into) }, cbor::encode(&report)))
    }

    pub fn confirm(&mut self) -> &mut Self {
        self.finish(Outcome::Confirmed, Some(200), None)
    }

    pub fn seal(&mut self) -> &mut Self {
        self.add((Event::Sealed, vec![]))
    }

    /// Records `policy`, with a signature of what may be another.
    pub fn change_policy(&mut self, policy: Policy, signatures: &[(&'static str, &Policy)]) -> &mut Self {
        let sign =
            |&(name, read): &(_, _)| signed(name, Namespace::Policy, &statement::policy_change(&self.shared, read));
        let event = Event::PolicyChanged { policy: policy.clone(), signed: signatures.iter().map(sign).collect() };
        self.push(Subject::Ledger, event, &[]);
        (self.shared.head, self.shared.policy) = (self.last().id, policy);
        self.shared.version += 1;
        self
    }

    pub fn amend(&mut self, name: &'static str, change: impl FnOnce(&mut Policy)) -> &mut Self {
        let mut policy = self.shared.policy.clone();
        change(&mut policy);
        self.change_policy(policy.clone(), &[(name, &policy)])
    }

    pub fn pack_of(&self, scope: Scope, keeps: impl Fn(&Record) -> bool) -> Vec<u8> {
        let mut writer = Writer::new(Vec::new(), scope, self.now, true).unwrap();
        for (stored, payloads) in self.records.clone() {
            if keeps(&stored.record) {
                writer.record(stored.id, stored.bytes, payloads).unwrap();
            } else {
                writer.leave_out(stored.id);
            }
        }
        writer.finish(&self.shared, &self.key).unwrap()
    }

    pub fn pack(&self) -> Vec<u8> {
        self.pack_of(Scope::Ledger, |_| true)
    }

    pub fn demands(&self) -> Demands {
        Demands { trust: Some(Trust::of(&rules::found(&self.records[0].0).unwrap())), ..Demands::default() }
    }

    pub fn verify(&self, pack: &[u8]) -> Verification {
        verify(pack, &self.demands())
    }
}
