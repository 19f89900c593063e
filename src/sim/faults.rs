//! What can go wrong with one request.

use fastrand::Rng;

/// A gateway's words must decide nothing, however much they look like Redis's.
const GATEWAY_TEXTS: [&str; 8] = [
    "",
    "token retrieval failed",
    "your subscription is over its limit",
    "lua worker timed out",
    "NOPERM upstream",
    "WRONGTYPE upstream",
    "ERR max request size exceeded",
    "LOADING Redis is loading the dataset in memory",
];

/// What the client sees of a request that goes wrong.
#[derive(Clone, Copy, Debug)]
pub(super) enum Symptom {
    Silence,
    Reset,
    NoConnection,
    Garbage,
    Status(u16, &'static str),
}

/// What the server is like while it runs one request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Health {
    Good,
    ReadOnly,
    Full,
    /// It has just lost its scripts.
    Restarted,
    /// It refuses the command at this place, if the request is a pipeline.
    RefusesCommand(usize),
    /// It has just evicted the guard's keys that match this pattern.
    Evicts(&'static str),
    /// It fails the guard script in words of its own, once the script has run this many commands.
    BreaksGuard {
        after: usize,
    },
    Limited(Limit),
}

/// These last for a while, and are then lifted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Limit {
    Plan,
    Budget,
    /// Upstash's full database, which refuses scripts too.
    Capacity,
    /// A 403 that gives no reason.
    Firewall,
    /// A 500 that gives no reason, for every request or only for scripts.
    BareErrors {
        only_scripts: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    /// It never reaches Redis.
    LostRequest(Symptom),
    /// It reaches Redis this many milliseconds after its symptom.
    LateRequest(Symptom, u64),
    LostReply(Symptom),
    /// The reply never comes, and the server is full for the first retry.
    LostReplyThenFull,
    /// By this many milliseconds.
    SlowRequest(u64),
    SlowReply(u64),
    Server(Health),
    /// For this many milliseconds, from this request on.
    Limit(Limit, u64),
}

impl Fault {
    pub(super) fn loses_the_answer(self) -> bool {
        self.stalls()
            || matches!(self, Self::LostRequest(_) | Self::LostReply(_) | Self::LateRequest(..))
    }

    pub(super) fn stalls(self) -> bool {
        use {Fault::*, Symptom::Silence};
        matches!(
            self,
            LostRequest(Silence)
                | LateRequest(Silence, _)
                | LostReply(Silence)
                | LostReplyThenFull
                | SlowRequest(1000..)
                | SlowReply(1000..)
        )
    }

    /// A server that `evicts` is never full.
    pub(super) fn choose(random: &mut Rng, evicts: bool, has_twin: bool) -> Self {
        use Symptom::*;
        // This fault makes the first twin run again without the guard, which outdates the record of
        // the second twin. Faults chosen evenly would rarely do that.
        if has_twin && !evicts && random.bool() {
            return Self::LostReplyThenFull;
        }
        let text = random.choice(GATEWAY_TEXTS).unwrap();
        // A 503 that says LOADING has Redis's own word that nothing ran.
        let status = if random.bool() || text.starts_with("LOADING") { 504 } else { 503 };
        let symptoms = [Silence, Reset, Garbage, Status(status, text), Status(500, "")];
        let symptom = random.choice(symptoms).unwrap();
        let delay = random.choice([150, 700, 1500, 4000, 20_000]).unwrap() + random.u64(..100);
        let evicted =
            random.choice(["seed-guard:*", "seed-guard:*:*", "seed-guard:????????????????"]);
        let no_room = if evicts { Health::Evicts(evicted.unwrap()) } else { Health::Full };
        let limit = random.choice([Limit::Plan, Limit::Budget, Limit::Capacity, Limit::Firewall]);
        let rare = [
            Self::Limit(limit.unwrap(), random.u64(..300)),
            Self::Limit(Limit::BareErrors { only_scripts: random.bool() }, random.u64(..5000)),
        ];
        let usual = [
            Self::LostRequest(symptom),
            Self::LostRequest(Status(429, text)),
            Self::LostRequest(random.choice([NoConnection, Status(503, text)]).unwrap()),
            Self::LateRequest(symptom, delay),
            Self::LateRequest(symptom, delay),
            Self::LostReply(symptom),
            Self::LostReply(symptom),
            if evicts { Self::LostReply(Silence) } else { Self::LostReplyThenFull },
            Self::Server(Health::BreaksGuard { after: random.usize(..8) }),
            Self::SlowRequest(delay),
            Self::SlowReply(delay),
            Self::Server(Health::ReadOnly),
            Self::Server(no_room),
            Self::Server(if evicts { no_room } else { Health::Restarted }),
            Self::Server(Health::RefusesCommand(random.usize(..16))),
        ];
        if random.u8(..25) == 0 { random.choice(rare) } else { random.choice(usual) }.unwrap()
    }
}
