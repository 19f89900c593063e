//! One page of `entries`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::paging::{Bookmark, Collection, FIRST_MEMBERS, Member, Page};
use crate::client::{Call, Driver, Operation, Place, Setup};
use crate::error::{BadReply, Error, ErrorKind, Result};
use crate::helpers::STANDARD;
use crate::helpers::common::too_large::halve;
use crate::helpers::values::bytes::confirm_base64;
use crate::protocol::{Command, Decoded};

/// The collection's type and the position from which to read the next page.
#[derive(Deserialize, Serialize)]
pub(crate) struct NextPage(Collection, Bookmark);

struct Reader {
    call: Arc<Call>,
    place: Place,
    key: String,
    wants_bytes: bool,
}

/// Gives some members, and the position of the rest if there are more.
pub(crate) fn entries_page(
    setup: &Setup,
    key: String,
    position: Option<NextPage>,
    wants_bytes: bool,
) -> impl Future<Output = Result<(Vec<Member>, Option<NextPage>)>> + use<> {
    let call = setup.call(STANDARD);
    let reader = Reader { place: call.reserve_reads([&*key].into_iter()), call, key, wants_bytes };
    async move {
        let NextPage(collection, bookmark) = match position {
            Some(position) => position,
            None => match reader.collection().await? {
                Some(collection) => NextPage(collection, Bookmark::first(FIRST_MEMBERS)),
                None => return Ok((Vec::new(), None)),
            },
        };
        let (members, next) = reader.page(collection, bookmark).await?;
        Ok((members, next.map(|bookmark| NextPage(collection, bookmark))))
    }
}

impl Reader {
    /// Returns `None` for a missing key.
    async fn collection(&self) -> Result<Option<Collection>> {
        if self.wants_bytes {
            confirm_base64(&self.call, "entries with { bytes: true }").await?;
        }
        let name = self.read(Command::on_key("TYPE", &self.key), Decoded::text).await?;
        match Collection::named(&name) {
            None if name != "none" => Err(ErrorKind::Unsupported(format!(
                "{}: the key holds a {name}, and not a hash, a list, a set, a sorted set or a stream",
                self.label()
            ))
            .into()),
            collection => Ok(collection),
        }
    }

    async fn page(&self, collection: Collection, mut bookmark: Bookmark) -> Result<Page> {
        loop {
            let (name, arguments) = collection.page_command(&bookmark);
            let argv = [name, &self.key].into_iter().chain(arguments.iter().map(String::as_str));
            let command = Command::of_texts(&argv.collect::<Vec<_>>());
            match self.read(command, |reply| collection.page_in(reply, &bookmark)).await {
                Err(error) if halve(&mut bookmark.count, &error) => {}
                outcome => return outcome,
            }
        }
    }

    async fn read<T>(
        &self,
        command: Command,
        parse: impl FnOnce(Decoded) -> Result<T, BadReply>,
    ) -> Result<T> {
        let read = Operation {
            label: self.label(),
            in_base64: self.wants_bytes,
            checks_text: !self.wants_bytes,
            ..Operation::command(command)
        };
        let (value, attempts) = Driver::new(&self.call, read).in_place(&self.place).value().await?;
        Decoded::of_value(&value, self.wants_bytes)
            .and_then(parse)
            .map_err(|problem| Error::reply(self.label(), problem).after(attempts))
    }

    fn label(&self) -> String {
        ["entries of ", &self.key].concat()
    }
}
