def test_animal_has_one_open_alert_until_acknowledged(server, farm, positive_photo, negative_photo):
    def upload_and_list_alerts(path):
        server.upload(path, farm.farmer, animal="1")
        return server.list_items("/v1/alerts", farm.vet, open=True)

    assert upload_and_list_alerts(negative_photo) == []
    [first_alert] = upload_and_list_alerts(positive_photo)
    assert upload_and_list_alerts(positive_photo) == [first_alert]
    assert server.request("POST", f"/v1/alerts/{first_alert['id']}/acknowledge", farm.vet).json()["acknowledged_at"]
    [second_alert] = upload_and_list_alerts(positive_photo)
    assert second_alert["id"] != first_alert["id"]


def test_retagging_or_deleting_raises_suppressed_alerts(server, farm, positive_photo):
    first, second, third = (server.upload(positive_photo, farm.farmer, animal="X").json()["id"] for _ in range(3))

    def request_and_list_alerts(method, path, **options):
        assert server.request(method, f"/v1/assessments/{path}", farm.farmer, **options).is_success
        alerts = server.list_items("/v1/alerts", farm.vet, open=True)
        return {alert["animal"]: alert["assessment_id"] for alert in alerts}

    assert request_and_list_alerts("PATCH", first, json={"animal": "Y"}) == {"X": third, "Y": first}
    assert request_and_list_alerts("DELETE", third) == {"X": second, "Y": first}
    assert request_and_list_alerts("DELETE", first) == {"X": second}
    assert request_and_list_alerts("POST", f"{first}/restore") == {"X": second, "Y": first}
