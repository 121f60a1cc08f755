import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import registry.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0011_planned_cohorts_and_dois"),
    ]

    operations = [
        migrations.CreateModel(
            name="Site",
            fields=[
                (
                    "cohort",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="site",
                        serialize=False,
                        to="registry.cohort",
                    ),
                ),
                ("file_digests", registry.models.fields.DocumentField()),
                ("last_seen_at", models.DateTimeField(null=True)),
                ("version", models.CharField(blank=True, max_length=40)),
            ],
        ),
        migrations.AlterField(
            model_name="ledgerentry",
            name="event",
            field=models.CharField(
                choices=[
                    ("signature-locked", "Signature Locked"),
                    ("cohort-planned", "Cohort Planned"),
                    ("cohort-deposited", "Cohort Deposited"),
                    ("cohort-accepted", "Cohort Accepted"),
                    ("cohort-rejected", "Cohort Rejected"),
                    ("cohort-decrypted", "Cohort Decrypted"),
                    ("cohort-destroyed", "Cohort Destroyed"),
                    ("deposit-deleted", "Deposit Deleted"),
                    ("site-registered", "Site Registered"),
                    ("site-key-added", "Site Key Added"),
                    ("site-key-revoked", "Site Key Revoked"),
                    ("custody-handed-over", "Custody Handed Over"),
                    ("custodian-added", "Custodian Added"),
                    ("custodian-removed", "Custodian Removed"),
                    ("minimum-set", "Minimum Set"),
                    ("plan-locked", "Plan Locked"),
                    ("plan-amended", "Plan Amended"),
                    ("study-withdrawn", "Study Withdrawn"),
                    ("embargo-lifted", "Embargo Lifted"),
                    ("unblinding-requested", "Unblinding Requested"),
                    ("unblinding-approved", "Unblinding Approved"),
                    ("unblinding-declined", "Unblinding Declined"),
                    ("approval-withdrawn", "Approval Withdrawn"),
                    ("study-unblinded", "Study Unblinded"),
                    ("evaluation-reported", "Evaluation Reported"),
                    ("evaluation-failed", "Evaluation Failed"),
                    ("evaluation-resumed", "Evaluation Resumed"),
                    ("reproduction-finished", "Reproduction Finished"),
                    ("review-signed", "Review Signed"),
                    ("publication-added", "Publication Added"),
                    ("second-factor-reset", "Second Factor Reset"),
                    ("key-rotated", "Key Rotated"),
                    ("rollback-accepted", "Rollback Accepted"),
                ],
                max_length=30,
            ),
        ),
        migrations.CreateModel(
            name="SiteKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("text", models.CharField(max_length=200, unique=True)),
                ("added_at", models.DateTimeField()),
                ("revoked_at", models.DateTimeField(null=True)),
                (
                    "site",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="keys", to="registry.site"
                    ),
                ),
            ],
            options={
                "ordering": ["-added_at"],
            },
        ),
        migrations.CreateModel(
            name="SiteTask",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=20)),
                ("document", registry.models.fields.DocumentField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("refusal", models.CharField(blank=True, max_length=20)),
                ("answer", registry.models.fields.DocumentField(null=True)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="site_tasks", to="registry.job"
                    ),
                ),
                (
                    "key",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="answers",
                        to="registry.sitekey",
                    ),
                ),
                (
                    "site",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="tasks", to="registry.site"
                    ),
                ),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="registry.study"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.AddConstraint(
            model_name="sitekey",
            constraint=models.UniqueConstraint(
                condition=models.Q(("revoked_at", None)), fields=("site",), name="one_active_site_key"
            ),
        ),
        migrations.AddConstraint(
            model_name="sitetask",
            constraint=models.UniqueConstraint(fields=("job", "site", "kind"), name="one_site_task_of_a_kind"),
        ),
    ]
