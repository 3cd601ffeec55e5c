"""The devices of one replicate: their contacts, relays and groups, and the settings of each."""

import numpy as np

from devsim.adversaries.attack import Attack, Honest
from devsim.contacts import measures, relays
from devsim.contacts.network import Network
from devsim.contacts.trace import Trace
from devsim.core.arrays import Floats
from devsim.core.devices import RELAYS, ByDevice, Groups
from devsim.core.errors import InputError
from devsim.core.streams import Streams
from devsim.engine.bandwidths import ContactBandwidths
from devsim.engine.conditions import BandwidthSource
from devsim.engine.limits import Limits
from devsim.engine.links import contact_duration
from devsim.learning.datasets import Surroundings
from devsim.scenario.schema import Scenario


class Deployment:
    """Groups and places are chosen on the window that the run began with, and so never change."""

    def __init__(self, scenario: Scenario, streams: Streams, first: int | None) -> None:
        """`first` is the duration with which the run began."""
        source, self._scenario, self._streams, self._first = (
            scenario.contacts,
            scenario,
            streams,
            first,
        )
        self._moving = source.build_changed(streams, first, scenario.duration)
        start = self._moving if scenario.duration == first else source.build(streams, first)
        self.surroundings = Surroundings(source, start, streams)
        self._points = self._places()
        self.groups = self._groups(start)
        self.network = self._with_relays(self._moving)
        self._bandwidths: dict[str, ContactBandwidths] = {}

    def _places(self) -> Floats:
        keys, (source, start, streams) = self._scenario.relays, self.surroundings
        if not (keys and (keys.at or keys.busiest)):
            return np.empty((0, 3))
        try:
            movement = source.movement(start, streams)
        except InputError as error:
            raise InputError(f"Relays cannot be placed. {error} Or name relays.devices.") from None
        if keys.radius and movement.places:
            raise InputError("relays.radius means nothing in a Wi-Fi log. Leave it out.")
        given, radius = relays.points_of(keys.at, movement), keys.radius or movement.radius
        if not keys.busiest:
            return given
        return np.concatenate([given, relays.busiest(movement, keys.busiest, radius, given)])

    def _groups(self, start: Network) -> Groups:
        keys, groups = self._scenario.relays, Groups.none(start.size)
        named = {}
        if keys:
            if keys.devices:
                is_relay = keys.devices.mask(start, self._streams, groups, RELAYS)
                groups = groups._replace(is_relay=is_relay)
            if groups.is_relay.all():
                raise InputError("relays.devices selects every device, which leaves none to learn.")
            named[RELAYS] = groups.is_relay
        for name, group in self._scenario.groups.items():
            try:
                so_far = groups._replace(named=named)
                named[name] = group.devices.mask(start, self._streams, so_far, name)
            except InputError as error:
                raise InputError(f"groups.{name}.devices: {error}") from None
        added = len(self._points)
        named = {
            name: np.append(mask, np.full(added, name == RELAYS)) for name, mask in named.items()
        }
        is_attacker = np.zeros(start.size + added, np.bool_)
        for name, group in self._scenario.groups.items():
            is_attacker |= named[name] & bool(group.attack)
        groups = Groups(named, named.get(RELAYS, groups.is_relay), is_attacker)
        if not groups.is_counted.any():
            raise InputError("Every device is an attacker, which leaves none to be measured.")
        return groups

    def attacks(self) -> ByDevice[Attack | None]:
        """Return each device's attack: that of the last of its groups that has one."""
        attacks: list[Attack | None] = [None]
        index = np.zeros(self.network.size, np.intp)
        for name, group in self._scenario.groups.items():
            if group.attack:
                index[self.groups.named[name]] = len(attacks)
                attacks.append(None if type(group.attack) is Honest else group.attack)
        return ByDevice(attacks, index)

    def _with_relays(self, network: Network) -> Network:
        keys, chosen = self._scenario.relays, np.flatnonzero(self.groups.is_relay)
        if not (keys and (len(self._points) or keys.backbone)):
            return network
        trace = Trace.of(network)
        if len(self._points):
            movement = self._scenario.contacts.movement(network, self._streams)
            trace = relays.with_relays(
                trace, movement, self._points, keys.radius or movement.radius
            )
        if keys.backbone:
            trace = relays.with_backbone(trace, chosen, keys.backbone)
        return trace.with_ties(self._streams)

    def settings(self, scenario: Scenario) -> ByDevice[Scenario]:
        """Return each device's settings, given those that are in force."""
        names = [n for n in self.groups.named if n == RELAYS or scenario.groups[n].set]
        if not names:
            return ByDevice.alike(scenario, self.network.size)
        members = np.column_stack([self.groups.named[name] for name in names])
        sets, index = np.unique(members, axis=0, return_inverse=True)
        return ByDevice([scenario.of_members(np.array(names)[own].tolist()) for own in sets], index)

    def limits(self, scenario: Scenario, each: ByDevice[Scenario]) -> Limits:
        source = scenario.links.bandwidth_from
        if source and repr(source) not in self._bandwidths:
            self._bandwidths[repr(source)] = self._contact_bandwidths(source)
        limits = Limits(ByDevice(each.values, each.index), 0, self._bandwidths.get(repr(source)))
        lasting = contact_duration(scenario, self.network, limits.takes_time)
        return limits._replace(contact_duration=lasting)

    def _contact_bandwidths(self, keys: BandwidthSource) -> ContactBandwidths:
        scenario, streams, source = (
            self._scenario,
            self._streams,
            self._scenario.contacts.unshuffled(),
        )
        moving = source.build_changed(streams, self._first, scenario.duration)
        recorded = Trace.of(self._with_relays(moving))
        if keys.column and keys.unit:
            bandwidths = measures.column(source, recorded, keys.column) * keys.unit
        else:
            movement = source.movement(moving, streams)
            metres = measures.distances(recorded.contacts, movement, self._points, moving.size)
            bandwidths = np.interp(metres, *np.array(sorted(keys.distance.items())).T)
        key = streams.key("bandwidths")
        is_linked = self.groups.is_relay & bool(scenario.relays and scenario.relays.backbone)
        return ContactBandwidths(recorded.contacts, bandwidths, is_linked, key)
