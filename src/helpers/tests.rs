//! The helpers on a paused clock, against a scripted transport.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::sleep;

use crate::client::scripted::{OK, STALL, Server, UNAVAILABLE, ms};
use crate::client::{Defaults, Setup};
use crate::helpers::bulk::feed;
use crate::helpers::bulk::feed::{Demand, Feed, Source};
use crate::helpers::bulk::get_many;
use crate::helpers::bulk::scan;
use crate::helpers::common::batch::BatchOptions;
use crate::helpers::forward;
use crate::helpers::jobs::locks::{
    Acquired, Lock, LockOptions, Ran, Turn, acquire_lock, acquire_lock_safely, release_lock,
    with_lock,
};
use crate::helpers::seeder::extend_existing_ttl;
use crate::helpers::seeder::meta::write_seed_meta;
use crate::helpers::seeder::publish::Publisher;
use crate::helpers::seeder::write_extra_key::write_extra_key;
use crate::helpers::seeder::write_extra_keys;
use crate::helpers::values::command::{CommandOptions, run_command};
use crate::helpers::values::get;
use crate::helpers::values::get_bytes;
use crate::helpers::values::pipeline::{PipelineOptions, run_pipeline};
use crate::helpers::values::set::Write;
use crate::protocol::{Command, Stored, Ttl};

const DONE: &str = r#"{"result":"OK"}"#;
const ONE: &str = r#"{"result":1}"#;

fn write(key: &str) -> Write {
    Write { key: key.into(), value: "1".into(), ttl: Some(Ttl::new(60)) }
}

fn lock() -> Lock {
    Lock::new("d", "run".into())
}

fn commands(lines: &[&str]) -> Vec<Command> {
    lines.iter().map(|line| Command::parse(line)).collect()
}

#[tokio::test(start_paused = true)]
async fn an_extra_key_is_retried_and_logged() {
    let server = Server::answering(&[(UNAVAILABLE, ""), (OK, DONE)]);
    write_extra_key(&server.setup(), write("k")).await.unwrap();
    assert_eq!(server.requests(), [r#"["SET","k","1","EX",60]"#; 2]);
    let lines = ["  Retry 1/2 in 1000ms: Extra key k failed: HTTP 503", "  Extra key k: written"];
    assert_eq!(*server.logs.lock(), lines);
}

#[tokio::test(start_paused = true)]
async fn writes_keep_the_order_of_the_calls_not_of_their_futures() {
    let server = Server::new(&[OK]);
    let first = write_extra_key(&server.setup(), write("k"));
    let second = write_extra_key(&server.setup(), Write { value: "2".into(), ..write("k") });
    tokio::try_join!(biased; second, first).unwrap();
    assert!(server.requests()[1].contains(r#""2""#));
}

#[tokio::test(start_paused = true)]
async fn a_refused_meta_write_gives_false_and_the_reason() {
    let server = Server::answering(&[((400, 0), r#"{"error":"ERR max requests limit exceeded"}"#)]);
    assert!(!write_seed_meta(&server.setup(), write("m")).await.unwrap());
    assert_eq!(server.logs.lock()[1], "  Reason: HTTP 400 — ERR max requests limit exceeded");
}

#[tokio::test(start_paused = true)]
async fn a_publish_is_retried_as_a_unit() {
    let server = Server::new(&[OK, UNAVAILABLE, OK]);
    Publisher::new(&server.setup()).publish(write("k")).unwrap().await.unwrap();
    let staged: Vec<_> = server.requests().iter().map(|sent| sent.contains(":staging:")).collect();
    assert_eq!(staged, [true, false, true, false, true]);
}

#[tokio::test(start_paused = true)]
async fn a_pipeline_repeats_only_what_was_refused() {
    let first = r#"[{"result":1},{"error":"LOADING Redis is loading"}]"#;
    let server = Server::answering(&[(OK, first), (OK, r#"[{"result":2}]"#)]);
    let pipeline = commands(&["INCR a", "INCR b"]);
    let entries = run_pipeline(&server.setup(), pipeline, PipelineOptions::default()).await;
    let numbers: Vec<_> = entries.unwrap().iter().flatten().map(|value| value.number()).collect();
    assert_eq!(numbers, [Some(1.0), Some(2.0)]);
    assert_eq!(server.requests()[1], r#"/pipeline[["INCR","b"]]"#);
}

#[tokio::test(start_paused = true)]
async fn a_batch_of_many_requests_fails_on_a_silent_server_as_soon_as_one() {
    let server = Server::new(&[STALL]);
    let sets = (0..20_000).map(|at| write(&at.to_string()).into_command()).collect();
    let batch =
        write_extra_keys::write_extra_keys(&server.setup(), sets, false, BatchOptions::default());
    assert_eq!(batch.unwrap().await.unwrap_err().failures.len(), 20_000);
    assert!(server.now() <= 37_000, "{}", server.now());
}

#[tokio::test(start_paused = true)]
async fn joined_calls_share_a_request_with_no_wait() {
    let server = Server::answering(&[(OK, r#"[{"result":1},{"result":2}]"#)]);
    let mut setup = server.setup();
    setup.settings.auto_pipeline = Some(true);
    let [first, second] = [(); 2].map(|()| {
        tokio::spawn(run_command(&setup, Command::parse("INCR n"), CommandOptions::default()))
    });
    let (first, second) = tokio::try_join!(first, second).unwrap();
    assert_eq!([first.unwrap().number(), second.unwrap().number()], [Some(1.0), Some(2.0)]);
    assert_eq!(server.arrivals(), [0]);
}

#[tokio::test(start_paused = true)]
async fn an_extension_sorts_its_keys() {
    let server = Server::answering(&[(OK, r#"[{"result":1},{"result":0},{"error":"ERR"}]"#)]);
    let keys = ["a", "b", "c"].map(String::from).into();
    let report = extend_existing_ttl::extend_ttl(&server.setup(), keys, Ttl::new(60)).await;
    let lists = [report.extended_keys, report.missing_keys, report.unconfirmed_keys];
    assert_eq!(lists, [["a"], ["b"], ["c"]]);
}

#[tokio::test(start_paused = true)]
async fn a_lock_that_was_won_long_ago_is_renewed_first() {
    for (renewal, locked) in [(ONE, true), (r#"{"result":0}"#, false)] {
        let found = [r#"{"result":null}"#, r#"{"result":"run"}"#, renewal].map(|body| (OK, body));
        let server = Server::answering(&[&[(STALL, "")], &found[..]].concat());
        let acquired = acquire_lock_safely(
            &server.setup(),
            lock(),
            Ttl::new(20_000),
            Default::default(),
            "d".into(),
        );
        assert_eq!(acquired.await.unwrap(), Acquired::Locked(locked));
        assert!(server.requests()[3].contains("PEXPIRE"));
    }
}

#[tokio::test(start_paused = true)]
async fn without_scripts_a_lock_that_is_about_to_expire_is_left() {
    let refusal = ((500, 0), r#"{"error":"Command not allowed: EVAL"}"#);
    for (look, requests) in
        [(r#"[{"result":"run"},{"result":60}]"#, 3), (r#"[{"result":"run"},{"result":5}]"#, 2)]
    {
        let server = Server::answering(&[refusal, (OK, look), (OK, ONE)]);
        release_lock(&server.setup(), lock(), Default::default()).await.unwrap();
        assert_eq!(server.arrivals(), vec![0; requests]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_held_lock_is_renewed_until_its_longest_hold_and_then_lost() {
    let server = Server::answering(&[(OK, DONE), (OK, ONE)]);
    let options =
        LockOptions { ttl: Some(Ttl::new(4000)), max_hold: Some(ms(2500)), ..Default::default() };
    let lost_at = with_lock(server.setup(), "d".into(), options, async |fence| {
        fence.lost.cancelled().await;
        server.now()
    });
    assert_eq!(lost_at.await.unwrap(), Turn::Taken(Ran { outcome: 6000, is_lost: true }));
    assert_eq!(server.arrivals(), [0, 1000, 2000, 6000]);
}

#[tokio::test(start_paused = true)]
async fn a_lock_is_held_for_as_long_as_its_job_runs() {
    let server = Server::answering(&[(OK, DONE), (OK, ONE)]);
    let job = async |_| sleep(ms(5 * 60 * 60 * 1000)).await;
    let ran = with_lock(server.setup(), "d".into(), LockOptions::default(), job).await;
    assert_eq!(ran.unwrap(), Turn::Taken(Ran { outcome: (), is_lost: false }));
}

#[tokio::test(start_paused = true)]
async fn a_lock_is_lost_when_no_renewal_gets_through() {
    let server = Server::answering(&[(OK, DONE), (UNAVAILABLE, "")]);
    let options = LockOptions { ttl: Some(Ttl::new(4000)), ..LockOptions::default() };
    let lost_at = with_lock(server.setup(), "d".into(), options, async |fence| {
        fence.lost.cancelled().await;
        server.now()
    });
    assert_eq!(lost_at.await.unwrap(), Turn::Taken(Ran { outcome: 4000, is_lost: true }));
}

#[tokio::test(start_paused = true)]
async fn many_keys_are_read_in_halves_when_the_reply_is_too_large() {
    let too_large = r#"{"error":"ERR max request size exceeded"}"#;
    let server = Server::answering(&[
        (OK, too_large),
        (OK, r#"{"result":["1"]}"#),
        (OK, r#"{"result":[null]}"#),
    ]);
    let stored = Mutex::new(Vec::new());
    let take = |_, found: Vec<(_, Stored)>| {
        stored.lock().extend(found.into_iter().map(|(_, stored)| stored));
        async { Ok(()) }
    };
    let mut keys = get_many::KeyList::default();
    ["a", "b"].into_iter().for_each(|key| keys.push(key));
    get_many::get_many(&server.setup(), keys, take).await.unwrap();
    let stored = stored.into_inner();
    assert_eq!((stored, server.now()), (vec![Stored::Text("1".into()), Stored::Missing], 0));
}

#[tokio::test(start_paused = true)]
async fn a_scan_ends_at_cursor_zero() {
    let server = Server::answering(&[(OK, r#"{"result":["0",["a"]]}"#)]);
    let filter = scan::Filter {
        selection: scan::Selection { patterns: vec!["a*".into()], excluded: Vec::new() },
        kind: None,
        count: None,
    };
    let page = scan::scan_page(&server.setup(), "17".into(), filter).await.unwrap();
    assert_eq!((page.keys, page.cursor), (vec!["a".into()], None));
    assert_eq!(server.requests(), [r#"["SCAN","17","COUNT",1000,"MATCH","a*"]"#]);
}

#[tokio::test(start_paused = true)]
async fn text_that_only_looks_like_base64_is_not_decoded() {
    let server = Server::answering(&[(OK, r#"[{"result":"YWJj"},{"result":"bytes?"}]"#)]);
    let error = get_bytes::get_bytes(&server.setup(), "k".into()).await.unwrap_err();
    assert!(error.to_string().starts_with("getBytes needs a server"));
}

#[tokio::test(start_paused = true)]
async fn a_forwarded_get_that_writes_is_not_repeated() {
    for (path, requests) in [("/incr/n", 1), ("/get/n", 3)] {
        let server = Server::new(&[UNAVAILABLE]);
        let url = server.setup().credentials.endpoint.text.clone() + path;
        let fetch = forward::Fetch {
            url,
            method: "GET".into(),
            authorization: None,
            encoding: None,
            format: None,
            body: None,
            has_signal: false,
            timeout: None,
            identity: None,
        };
        let answer = forward::forward(server.setup(), fetch).unwrap().await.unwrap().unwrap();
        let response = answer.response;
        assert_eq!((response.status, server.requests()), (Some(503), vec![path.into(); requests]));
    }
}

struct SilentSource;

impl Source for SilentSource {
    fn resume(&self, _: Demand) {}
    fn note_idle(&self) {}
}

#[tokio::test(start_paused = true)]
async fn a_feed_sends_what_a_slow_source_has_given() {
    let server = Server::answering(&[(OK, ONE)]);
    let feed: Arc<Feed> =
        Feed::new(&server.setup(), feed::Plan::Delete, BatchOptions::default(), None);
    let source = async {
        feed.offer(Command::parse("DEL a"));
        sleep(ms(5000)).await;
        feed.offer(Command::parse("DEL b"));
        feed.end(Ok(()));
    };
    let ((totals, outcome), ()) = tokio::join!(feed.run(SilentSource), source);
    assert_eq!((totals.sum, outcome.is_ok(), server.arrivals()), (2.0, true, vec![100, 5000]));
}

#[tokio::test(start_paused = true)]
async fn a_slow_ok_stands_though_its_renewal_fails() {
    let server = Server::answering(&[((200, 400), DONE), (UNAVAILABLE, "")]);
    assert!(
        acquire_lock(server.setup(), lock(), Ttl::new(3000), Default::default()).await.unwrap()
    );
}

#[tokio::test(start_paused = true)]
async fn a_short_lock_is_kept_on_a_slow_link() {
    let server = Server::answering(&[((200, 220), DONE), ((200, 220), ONE)]);
    let options = LockOptions { ttl: Some(Ttl::new(600)), ..LockOptions::default() };
    let is_lost = with_lock(server.setup(), "d".into(), options, async |fence| {
        sleep(ms(5000)).await;
        fence.lost.is_cancelled()
    });
    assert_eq!(is_lost.await.unwrap(), Turn::Taken(Ran { outcome: false, is_lost: false }));
}

#[tokio::test(start_paused = true)]
async fn a_release_waits_three_seconds_at_most_after_a_429() {
    let server = Server::answering(&[((429, 0), ""), (OK, ONE)]);
    release_lock(&server.setup(), lock(), Default::default()).await.unwrap();
    assert_eq!(server.arrivals(), [0, 3000]);
}

#[tokio::test(start_paused = true)]
async fn an_extension_waits_for_no_pause() {
    let server = Server::answering(&[((429, 0), ""), (OK, r#"[{"result":1}]"#), (OK, DONE)]);
    let throttled = get::get(&server.setup(), "other".into());
    let extension =
        extend_existing_ttl::extend_ttl(&server.setup(), vec!["k".into()], Ttl::new(60));
    assert!(tokio::join!(biased; throttled, extension).1.all_extended);
    assert_eq!(server.arrivals(), [0, 0, 5000]);
}

#[tokio::test(start_paused = true)]
async fn a_lock_that_is_never_released_is_renewed_for_an_hour() {
    let server = Server::answering(&[(OK, DONE), (OK, ONE)]);
    let mut setup = server.setup();
    setup.settings.renew_locks = Some(true);
    assert!(acquire_lock(setup, lock(), Ttl::new(120_000), Default::default()).await.unwrap());
    sleep(ms(2 * 3_600_000)).await;
    assert_eq!(server.arrivals(), Vec::from_iter((0..3_600_000).step_by(30_000)));
    assert_eq!(*server.logs.lock(), ["  WARNING: the lock seed-lock:d was lost while its job ran"]);
}

#[tokio::test(start_paused = true)]
async fn that_a_server_has_no_scripts_is_forgotten_after_a_minute() {
    let refusal = r#"{"error":"Command not allowed: EVAL"}"#;
    let answers = format!("[{refusal},{refusal},{refusal},{refusal},{ONE}]").leak();
    let server = Server::answering(&[((500, 0), refusal), (OK, answers), (OK, DONE)]);
    let setup = Setup { defaults: Defaults::SAFE, ..server.setup() };
    let is_guarded_after = async |pause| {
        sleep(ms(pause)).await;
        let first = server.requests().len();
        write_extra_key(&setup, write("k")).await.unwrap();
        server.requests()[first].contains("seed-guard:")
    };
    assert!(
        is_guarded_after(0).await
            && !is_guarded_after(59_000).await
            && is_guarded_after(2000).await
    );
}

#[tokio::test(start_paused = true)]
async fn shrinking_a_record_is_given_up_within_a_second() {
    let large = format!(r#"{{"result":[4,[[0,"{}"]]]}}"#, "x".repeat(20_000)).leak();
    let server = Server::answering(&[(OK, large), (STALL, "")]);
    let setup = Setup { defaults: Defaults::SAFE, ..server.setup() };
    run_command(&setup, Command::parse("LPOP q"), CommandOptions::default()).await.unwrap();
    sleep(ms(500)).await;
    assert!(!setup.credentials.leftovers().is_empty());
    sleep(ms(499)).await;
    assert_eq!((setup.credentials.leftovers(), server.arrivals()), (vec![], vec![0, 0]));
}

#[tokio::test(start_paused = true)]
async fn a_bulk_method_outlasts_a_minutes_outage_unless_an_option_says_otherwise() {
    let plans: [fn() -> feed::Plan; 3] = [
        || feed::Plan::SetMany,
        || feed::Plan::Delete,
        || feed::Plan::Pipe { declared_effect: None },
    ];
    for plan in plans {
        for (retries, deadline, ends_at) in
            [(None, None, 63_000), (Some(2), None, 3000), (None, Some(ms(10_000)), 7000)]
        {
            let is_delete = matches!(plan(), feed::Plan::Delete);
            let answer = if is_delete { ONE } else { r#"[{"result":"OK"}]"# };
            let server =
                Server::answering(&[vec![(UNAVAILABLE, ""); 6], vec![(OK, answer)]].concat());
            let mut setup = server.setup();
            (setup.settings.retries, setup.settings.deadline) = (retries, deadline);
            let feed = Feed::new(&setup, plan(), BatchOptions::default(), None);
            feed.offer(Command::parse(if is_delete { "DEL k" } else { "SET k 1" }));
            feed.end(Ok(()));
            let outcome = feed.run(feed::Exhausted).await.1;
            assert_eq!((outcome.is_ok(), server.now()), (ends_at > 60_000, ends_at));
        }
    }
}
