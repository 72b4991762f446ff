//! The first inputs of the targets for which no file in the repository is one as it stands.

use std::path::Path;

use sendonce_core::record::{Event, Stored};
use sendonce_core::signature::Proof;

use crate::stored::{WHOLE, records};

const RULES: [&str; 3] = [
    "deny http:P*:https://*.example:4*/a/*?b=*#c\nhttps://[::1]:8443\nhttp:POST:https://a.example/a/%2F;x?b=1#c",
    "read form:step:https://shop.example/#1\nallow graphql:mutation:*#pay\npublic\nws:send:wss://a.example/\n12.50",
    "POST /orders/*/receipt\napprove desktop:press:mouse*\ndesktop:press:Mousepad",
];
const REQUESTS: [&str; 4] = [
    "https://shop.example/pay?a=1&_method=PUT\napplication/json\n{\"a\":[1,{\"0\":\"\\ud83d\\ude00\"}],\"csrf\":null}",
    "https://shop.example/\napplication/x-www-form-urlencoded\na=1&b=%C3%A9+&c",
    "https://shop.example/\nmultipart/form-data; boundary=X\n\
     --X\r\nContent-Disposition: form-data; name=\"a\"; filename=\"b\"\r\n\r\n1\r\n--X--\r\n",
    "https://shop.example/graphql\napplication/json\n\
     [{\"query\":\"mutation M{...F ... on T{b}} fragment F on T{a(x:[1])} query Q{c}\",\"operationName\":\"M\"}]",
];
const EFFECTS: [&str; 4] = [
    include_str!("../../../cli/src/commands/demo/browser.yaml"),
    include_str!("../../../cli/src/commands/demo/http.yaml"),
    "id: a\nsteps:\n- &s {action: http, url: 'https://a.example/${x}', json: {n: '${number:x}', s: '${secret:S}'}}\n\
     check: {steps: [*s], expect: {any: [{response: {json: {/a: 1}}}]}}\nvary: auto\nfollow_ups: [POST /r/*]\n\
     shows: {Total: {url: 'https://a.example/', pointer: /t}}\n\x0012",
    "id: a\nsteps:\n- {sensor: ax_value, app: b, element_ref: {path: [0, {role: c}]}, save_as: t, timeout: 0.5}\n\
     - {action: type, text: [a, {saved: t}]}\n- {verify: file.contains, path: /a, text: '${totp:T}'}",
];

pub fn write(target: &str, folder: &Path) {
    let texts = |all: &[&str]| all.iter().map(|text| text.as_bytes().to_vec()).collect();
    let seeds: Vec<Vec<u8>> = match target {
        "rule" => texts(&RULES),
        "request" => texts(&REQUESTS),
        "effect" => texts(&EFFECTS),
        "record" => records(WHOLE).into_iter().map(|(bytes, _)| bytes).collect(),
        _ => signed().chain([include_bytes!("../../../fixtures/v1/host.trust").into()]).collect(),
    };
    for (number, seed) in seeds.iter().enumerate() {
        std::fs::write(folder.join(number.to_string()), seed).unwrap();
    }
}

/// The texts and the signatures of grants.
fn signed() -> impl Iterator<Item = Vec<u8>> {
    records(WHOLE).into_iter().flat_map(|(bytes, payloads)| match Stored::decode(bytes).unwrap().record.event {
        Event::Granted { signed, .. } => {
            let armoured = if let Proof::Ssh(armoured) = signed.proof { Some(armoured.into_bytes()) } else { None };
            payloads.iter().map(|text| text.content().to_vec()).chain(armoured).collect()
        }
        _ => Vec::new(),
    })
}
